import pytest

from remit import StorageError
from remit.core.encryption import FieldCipher

OLD, NEW, FIELD = bytes(32), bytes(range(32)), ("secrets", "acme", "TOKEN")


def test_a_value_opens_only_unaltered_and_in_its_own_field():
    cipher = FieldCipher([OLD])
    stored = cipher.encrypt(b"value", FIELD)
    assert cipher.decrypt(stored, FIELD) == b"value" and stored != cipher.encrypt(b"value", FIELD)
    for text, field in ((stored, ("secrets", "acmeT", "OKEN")), (stored[:-8], FIELD), ("plain", FIELD)):
        with pytest.raises(StorageError, match="altered"):
            cipher.decrypt(text, field)


def test_after_a_rotation_old_values_open_and_new_ones_use_the_new_key():
    rotated = FieldCipher([NEW, OLD])
    assert rotated.decrypt(FieldCipher([OLD]).encrypt(b"old", FIELD), FIELD) == b"old"
    with pytest.raises(StorageError, match=rotated.key_id):
        FieldCipher([OLD]).decrypt(rotated.encrypt(b"new", FIELD), FIELD)

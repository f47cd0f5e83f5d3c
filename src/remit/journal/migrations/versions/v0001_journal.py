"""The first journal."""

from alembic import op
from sqlalchemy import BigInteger, Boolean, Column, Integer, LargeBinary, String, Text

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "threads",
        Column("tenant", String, primary_key=True),
        Column("id", String, primary_key=True),
        Column("user", String, nullable=False),
        Column("created_at", BigInteger, nullable=False),
        Column("turns", Integer, nullable=False),
        Column("active_run", String),
    )
    op.create_table(
        "runs",
        Column("id", String, primary_key=True),
        Column("tenant", String, nullable=False),
        Column("user", String, nullable=False),
        Column("thread", String, nullable=False),
        Column("turn", Integer, nullable=False),
        Column("parent", String),
        Column("kind", String, nullable=False),
        Column("status", String, nullable=False),
        Column("erased", Boolean, nullable=False),
        Column("served", Boolean, nullable=False),
        Column("request", String),
        Column("created_at", BigInteger, nullable=False),
        Column("updated_at", BigInteger, nullable=False),
        Column("head_seq", Integer, nullable=False),
        Column("lease_epoch", Integer, nullable=False),
        Column("lease_owner", String),
        Column("lease_until", BigInteger),
    )
    op.create_index("runs_by_tenant", "runs", ["tenant", "id"])
    op.create_index("runs_by_status", "runs", ["status", "id"])
    op.create_index("runs_by_user", "runs", ["tenant", "user", "kind", "id"])
    op.create_index("runs_by_parent", "runs", ["parent"])
    op.create_index("runs_by_thread", "runs", ["tenant", "thread", "turn"], unique=True)
    op.create_table(
        "events",
        Column("run", String, primary_key=True),
        Column("seq", Integer, primary_key=True),
        Column("tenant", String, nullable=False),
        Column("version", Integer, nullable=False),
        Column("type", String, nullable=False),
        Column("at", BigInteger, nullable=False),
        Column("commitment", LargeBinary, nullable=False),
        Column("hash", LargeBinary, nullable=False),
        Column("salt", LargeBinary),
        Column("body", LargeBinary),
    )
    op.create_table(
        "profiles",
        Column("tenant", String, primary_key=True),
        Column("user", String, primary_key=True),
        Column("name", String, primary_key=True),
        Column("version", String, primary_key=True),
        Column("description", Text),
        Column("digest", String, nullable=False),
        Column("document", Text, nullable=False),
        Column("added_at", BigInteger, nullable=False),
    )
    op.create_table(
        "secrets",
        Column("tenant", String, primary_key=True),
        Column("name", String, primary_key=True),
        Column("value", Text, nullable=False),
        Column("set_at", BigInteger, nullable=False),
    )
    op.create_table(
        "tool_pins",
        Column("tenant", String, primary_key=True),
        Column("source", String, primary_key=True),
        Column("listing", Text, nullable=False),
        Column("granted_by", String, nullable=False),
        Column("granted_at", BigInteger, nullable=False),
    )
    op.create_table(
        "seals",
        Column("run", String, primary_key=True),
        Column("seq", Integer, primary_key=True),
        Column("tenant", String, nullable=False),
        Column("envelope", Text, nullable=False),
    )
    op.create_table(
        "waits",
        Column("id", String, primary_key=True),
        Column("tenant", String, nullable=False),
        Column("run", String, nullable=False),
        Column("kind", String, nullable=False),
        Column("pending", Boolean, nullable=False),
        Column("announced", Boolean, nullable=False),
        Column("opened_at", BigInteger, nullable=False),
    )
    op.create_index("waits_pending", "waits", ["pending", "tenant", "opened_at"])
    op.create_index("waits_by_run", "waits", ["run"])
    op.create_table(
        "blob_refs",
        Column("run", String, primary_key=True),
        Column("digest", String, primary_key=True),
        Column("tenant", String, nullable=False),
    )
    op.create_index("blob_refs_by_digest", "blob_refs", ["tenant", "digest"])
    op.create_table(
        "tallies",
        Column("tenant", String, primary_key=True),
        Column("thread", String, primary_key=True),
        Column("call", String, primary_key=True),
        Column("user", String, nullable=False),
        Column("root", String, nullable=False),
        Column("run", String, nullable=False),
        Column("tool", String, nullable=False),
        Column("at", BigInteger, nullable=False),
        Column("amounts", Text, nullable=False),
        Column("outside", Boolean, nullable=False),
        sqlite_with_rowid=False,
    )
    op.create_index("tallies_by_user", "tallies", ["tenant", "user", "at"])
    op.create_table(
        "memories",
        Column("id", String, primary_key=True),
        Column("tenant", String, nullable=False),
        Column("user", String, nullable=False),
        Column("scope", String, nullable=False),
        Column("run", String, nullable=False),
        Column("call", String, nullable=False),
        Column("text", Text, nullable=False),
        Column("words", Text, nullable=False),
        Column("trust", String, nullable=False),
        Column("confidential", Boolean, nullable=False),
        Column("promoted_by", String),
        Column("created_at", BigInteger, nullable=False),
        Column("expires_at", BigInteger, nullable=False),
    )
    op.create_index("memories_by_user", "memories", ["tenant", "user"])
    op.create_table(
        "tokens",
        Column("id", String, primary_key=True),
        Column("tenant", String, nullable=False),
        Column("digest", String, nullable=False),
        Column("identity", Text, nullable=False),
        Column("expires_at", BigInteger, nullable=False),
        Column("revoked", Boolean, nullable=False),
    )
    op.create_index("tokens_by_digest", "tokens", ["digest"])
    op.create_index("tokens_by_tenant", "tokens", ["tenant"])
    op.create_table(
        "caps",
        Column("tenant", String, primary_key=True),
        Column("account", String, primary_key=True),
        Column("nano", BigInteger, nullable=False),
    )
    op.create_table(
        "balances",
        Column("tenant", String, primary_key=True),
        Column("account", String, primary_key=True),
        Column("month", String, primary_key=True),
        Column("nano", BigInteger, nullable=False),
    )
    op.create_table(
        "charges",
        Column("run", String, primary_key=True),
        Column("seq", Integer, primary_key=True),
        Column("tenant", String, nullable=False),
        Column("user", String, nullable=False),
        Column("token", String, nullable=False),
        Column("month", String, nullable=False),
        Column("at", BigInteger, nullable=False),
        Column("model", String, nullable=False),
        Column("input_tokens", BigInteger, nullable=False),
        Column("output_tokens", BigInteger, nullable=False),
        Column("nano", BigInteger),
    )
    op.create_index("charges_by_month", "charges", ["tenant", "month"])
    op.create_table(
        "request_counts",
        Column("tenant", String, primary_key=True),
        Column("user", String, primary_key=True),
        Column("minute", BigInteger, nullable=False),
        Column("requests", Integer, nullable=False),
    )
    op.create_table(
        "carried",
        Column("tenant", String, primary_key=True),
        Column("name", String, primary_key=True),
        Column("digest", String, nullable=False),
    )
    op.create_table(
        "followups",
        Column("id", String, primary_key=True),
        Column("tenant", String, nullable=False),
        Column("run", String, nullable=False),
        Column("thread", String, nullable=False),
        Column("title", Text, nullable=False),
        Column("due", BigInteger, nullable=False),
        Column("fired", Boolean, nullable=False),
    )
    op.create_index("followups_due", "followups", ["fired", "due"])
    op.create_index("followups_by_thread", "followups", ["tenant", "thread"])
    op.create_table(
        "uploads",
        Column("id", String, primary_key=True),
        Column("tenant", String, nullable=False),
        Column("user", String, nullable=False),
        Column("run", String, nullable=False),
        Column("name", String, nullable=False),
        Column("digest", String, nullable=False),
        Column("size", BigInteger, nullable=False),
        Column("created_at", BigInteger, nullable=False),
    )
    op.create_index("uploads_by_user", "uploads", ["tenant", "user"])
    op.create_table(
        "missions",
        Column("tenant", String, primary_key=True),
        Column("id", String, primary_key=True),
        Column("run", String, nullable=False),
        Column("due", BigInteger),
    )
    op.create_index("missions_by_run", "missions", ["run"])
    op.create_index("missions_due", "missions", ["due"])
    op.create_table(
        "schedules",
        Column("id", String, primary_key=True),
        Column("tenant", String, nullable=False),
        Column("user", String, nullable=False),
        Column("kind", String, nullable=False),
        Column("timing", Text, nullable=False),
        Column("work", Text, nullable=False),
        Column("due", BigInteger),
        Column("last_thread", String),
        Column("skipped", Integer, nullable=False),
    )
    op.create_index("schedules_due", "schedules", ["due"])
    op.create_table(
        "job_calls",
        Column("run", String, primary_key=True),
        Column("tenant", String, nullable=False),
        Column("call", String, nullable=False),
        Column("service", String, nullable=False),
        Column("job", String, nullable=False),
        Column("version", String, nullable=False),
        Column("trigger", String, nullable=False),
        Column("payment", String),
    )
    op.create_index("job_calls_by_call", "job_calls", ["call"])
    op.create_index("job_calls_by_service", "job_calls", ["tenant", "service", "run"])
    op.create_table(
        "payments",
        Column("id", String, primary_key=True),
        Column("tenant", String, nullable=False),
        Column("service", String, nullable=False),
        Column("job", String, nullable=False),
        Column("payer", String, nullable=False),
        Column("usd", String, nullable=False),
        Column("status", String, nullable=False),
        Column("call", String, nullable=False),
        Column("receipt", String, nullable=False),
        Column("fingerprint", String, nullable=False),
        Column("terms", Text, nullable=False),
        Column("work", Text),
        Column("settlement", String),
        Column("refund", String),
        Column("note", Text),
        Column("owner", String),
        Column("due", BigInteger),
        Column("created_at", BigInteger, nullable=False),
    )
    op.create_index("payments_due", "payments", ["due"])
    op.create_index("payments_by_service", "payments", ["tenant", "service", "status"])

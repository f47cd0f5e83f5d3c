"""The tables. A change here needs a migration, and a new `REVISION`."""

from sqlalchemy import BigInteger, Boolean, Column, Index, Integer, LargeBinary, MetaData, String, Table, Text, false

REVISION = "0009"

metadata = MetaData()

threads = Table(
    "threads",
    metadata,
    Column("tenant", String, primary_key=True),
    Column("id", String, primary_key=True),
    Column("user", String, nullable=False),
    Column("created_at", BigInteger, nullable=False),
    Column("turns", Integer, nullable=False),
    Column("active_run", String),
)

# A title goes with the thread's last run. A thread is deleted while it has no more turns than `deleted_after`.
thread_labels = Table(
    "thread_labels",
    metadata,
    Column("tenant", String, primary_key=True),
    Column("thread", String, primary_key=True),
    Column("title", Text),
    Column("deleted_after", Integer),
)

runs = Table(
    "runs",
    metadata,
    Column("id", String, primary_key=True),
    Column("tenant", String, nullable=False),
    Column("user", String, nullable=False),
    Column("thread", String, nullable=False),
    Column("turn", Integer, nullable=False),
    Column("related", String),  # The run that it has its `relation` to.
    Column("kind", String, nullable=False),
    Column("status", String, nullable=False),
    Column("erased", Boolean, nullable=False),
    Column("served", Boolean, nullable=False),
    Column("idempotency_key", String),
    Column("created_at", BigInteger, nullable=False),
    Column("updated_at", BigInteger, nullable=False),
    Column("head_seq", Integer, nullable=False),
    Column("lease_epoch", Integer, nullable=False),
    Column("lease_owner", String),
    Column("lease_until", BigInteger),
    Column("relation", String),
    Column("fingerprint", String),
    Column("sandbox", String),  # The named sandbox that it works in, which ties it to that machine.
    # No driver has taken it up yet. Once it is erased: what it leaves in storage is still to be removed.
    Column("queued", Boolean, nullable=False, server_default=false()),
    Column("profile", String),  # Its `name`, or `name@version`.
    Index("runs_by_tenant", "tenant", "id"),
    Index("runs_by_status", "status", "id"),
    Index("runs_by_user", "tenant", "user", "kind", "id"),
    Index("runs_by_relation", "related"),
    Index("runs_by_sandbox", "sandbox"),
    Index("runs_by_thread", "tenant", "thread", "turn", unique=True),
)

# A key is a digest, and outlives its run's erasure, so that the same work cannot be started again.
run_keys = Table(
    "run_keys",
    metadata,
    Column("tenant", String, primary_key=True),
    Column("key", String, primary_key=True),
    Column("run", String, nullable=False),
)

run_metadata = Table(
    "run_metadata",
    metadata,
    Column("run", String, primary_key=True),
    Column("name", String, primary_key=True),
    Column("value", String, nullable=False),
    Column("tenant", String, nullable=False),
    Index("run_metadata_by_value", "name", "value", "run"),
)

# Everything but `salt` and `body` is the header. Erasing sets those two to NULL.
events = Table(
    "events",
    metadata,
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

seals = Table(
    "seals",
    metadata,
    Column("run", String, primary_key=True),
    Column("seq", Integer, primary_key=True),
    Column("tenant", String, nullable=False),
    Column("envelope", Text, nullable=False),
)

# An index of wait events, so that pending ones can be listed without folding every run.
waits = Table(
    "waits",
    metadata,
    Column("id", String, primary_key=True),
    Column("tenant", String, nullable=False),
    Column("run", String, nullable=False),
    Column("kind", String, nullable=False),
    Column("pending", Boolean, nullable=False),
    Column("announced", Boolean, nullable=False),
    Column("opened_at", BigInteger, nullable=False),
    Column("due", BigInteger),  # Its next deadline.
    Column("closed_at", BigInteger),
    Index("waits_due", "due"),
    Index("waits_closed", "tenant", "closed_at", "id"),
    Index("waits_pending", "pending", "tenant", "opened_at", "id"),
    Index("waits_by_run", "run"),
)

blob_refs = Table(
    "blob_refs",
    metadata,
    Column("run", String, primary_key=True),
    Column("digest", String, primary_key=True),
    Column("tenant", String, nullable=False),
    Index("blob_refs_by_digest", "tenant", "digest"),
)

tallies = Table(
    "tallies",
    metadata,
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
    Column("calls", Integer, nullable=False, server_default="1"),  # -1 takes a call back.
    Column("rolled", Boolean, nullable=False, server_default=false()),  # It is in the totals.
    Column("destinations", Text, nullable=False, server_default=""),  # Digests, with spaces between.
    Index("tallies_by_time", "tenant", "rolled", "at"),
    sqlite_with_rowid=False,  # One page less to write at every step.
)

# A row adds up one family of runs, or one thread (`root` is empty).
totals = Table(
    "totals",
    metadata,
    Column("tenant", String, primary_key=True),
    Column("thread", String, primary_key=True),
    Column("root", String, primary_key=True),
    Column("tool", String, primary_key=True),
    Column("at", BigInteger, nullable=False),
    Column("calls", BigInteger, nullable=False),
    Column("amounts", Text, nullable=False),
)

# A row adds up `span` milliseconds from `at`, for its `owner`: the tenant, a user or a destination.
period_totals = Table(
    "period_totals",
    metadata,
    Column("tenant", String, primary_key=True),
    Column("owner", String, primary_key=True),
    Column("tool", String, primary_key=True),
    Column("span", BigInteger, primary_key=True),
    Column("at", BigInteger, primary_key=True),
    Column("calls", BigInteger, nullable=False),
    Column("amounts", Text, nullable=False),
    Index("period_totals_by_time", "at"),
)

# Every version of a standing policy or a halt. An empty tenant is the whole home, and no text ends the one before.
directives = Table(
    "directives",
    metadata,
    Column("tenant", String, primary_key=True),
    Column("kind", String, primary_key=True),
    Column("version", Integer, primary_key=True),
    Column("in_force", Boolean, nullable=False),
    Column("text", Text),
    Column("by", String, nullable=False),
    Column("at", BigInteger, nullable=False),
    Index("directives_in_force", "in_force", "tenant"),
)

memories = Table(
    "memories",
    metadata,
    Column("id", String, primary_key=True),
    Column("tenant", String, nullable=False),
    Column("user", String, nullable=False),
    Column("scope", String, nullable=False),
    Column("run", String, nullable=False),
    Column("call", String, nullable=False),
    Column("text", Text, nullable=False),
    Column("trust", String, nullable=False),
    Column("confidential", Boolean, nullable=False),
    Column("promoted_by", String),
    Column("created_at", BigInteger, nullable=False),
    Column("expires_at", BigInteger, nullable=False),
    Column("vector", LargeBinary),  # Made by the first search that meets it.
    Index("memories_by_user", "tenant", "user"),
)

knowledge_sources = Table(
    "knowledge_sources",
    metadata,
    Column("tenant", String, primary_key=True),
    Column("source", String, primary_key=True),
    Column("trusted", Boolean, nullable=False),
    Column("roles", Text, nullable=False),
    Column("checked_at", BigInteger, nullable=False),  # When files were last added, whether or not they had changed.
    Column("revision", BigInteger, nullable=False),  # It changes whenever an index that was built earlier is wrong.
)

knowledge_generations = Table(
    "knowledge_generations",
    metadata,
    Column("tenant", String, primary_key=True),
    Column("source", String, primary_key=True),
    Column("number", Integer, primary_key=True),
    Column("id", String, nullable=False),
    Column("files", Integer, nullable=False),
    Column("made_by", String, nullable=False),
    Column("made_at", BigInteger, nullable=False),
)

# A row is in the generations from `first` to `last`. Erasing leaves its `leaf`, which the others' proofs need.
knowledge_files = Table(
    "knowledge_files",
    metadata,
    Column("tenant", String, primary_key=True),
    Column("source", String, primary_key=True),
    Column("leaf", String, primary_key=True),
    Column("first", Integer, primary_key=True),
    Column("last", Integer),
    Column("name", String),
    Column("document", String),
    Column("origin", String),
    Index("knowledge_files_by_name", "tenant", "source", "name"),
)

knowledge_documents = Table(
    "knowledge_documents",
    metadata,
    Column("tenant", String, primary_key=True),
    Column("source", String, primary_key=True),
    Column("id", String, primary_key=True),
    Column("digest", String, nullable=False),  # Of its text.
    Column("size", Integer, nullable=False),  # In passages.
    Column("vectors", LargeBinary),
    Column("passages", Text, nullable=False),
    Column("terms", LargeBinary, nullable=False),
    Column("text", Text, nullable=False),
)

secrets = Table(
    "secrets",
    metadata,
    Column("tenant", String, primary_key=True),
    Column("name", String, primary_key=True),
    Column("value", Text, nullable=False),
    Column("set_at", BigInteger, nullable=False),
)

# The tools that an MCP server, or an OpenAPI document at a URL, listed when they were granted.
tool_pins = Table(
    "tool_pins",
    metadata,
    Column("tenant", String, primary_key=True),
    Column("source", String, primary_key=True),
    Column("listing", Text, nullable=False),
    Column("granted_by", String, nullable=False),
    Column("granted_at", BigInteger, nullable=False),
)

tokens = Table(
    "tokens",
    metadata,
    Column("id", String, primary_key=True),
    Column("tenant", String, nullable=False),
    Column("digest", String, nullable=False),
    Column("identity", Text, nullable=False),
    Column("expires_at", BigInteger, nullable=False),
    Column("revoked", Boolean, nullable=False),
    Index("tokens_by_digest", "digest"),
    Index("tokens_by_tenant", "tenant"),
)

# An account is a token's id, or "" for the whole tenant. Money is in billionths of a dollar.
caps = Table(
    "caps",
    metadata,
    Column("tenant", String, primary_key=True),
    Column("account", String, primary_key=True),
    Column("nano", BigInteger, nullable=False),
)

# What is spent or reserved.
balances = Table(
    "balances",
    metadata,
    Column("tenant", String, primary_key=True),
    Column("account", String, primary_key=True),
    Column("month", String, primary_key=True),
    Column("nano", BigInteger, nullable=False),
)

# The ledger holds no content, so it outlives an erased run.
charges = Table(
    "charges",
    metadata,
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
    Index("charges_by_month", "tenant", "month"),
)

# Used when several servers share the database.
request_counts = Table(
    "request_counts",
    metadata,
    Column("tenant", String, primary_key=True),
    Column("user", String, primary_key=True),
    Column("minute", BigInteger, nullable=False),
    Column("requests", Integer, nullable=False),
)

# With a bucket: the blob that describes a thread's workspace, or a snapshot. `name` owns the blobs of its files.
listings = Table(
    "listings",
    metadata,
    Column("tenant", String, primary_key=True),
    Column("name", String, primary_key=True),
    Column("digest", String, nullable=False),
)

followups = Table(
    "followups",
    metadata,
    Column("id", String, primary_key=True),
    Column("tenant", String, nullable=False),
    Column("run", String, nullable=False),
    Column("thread", String, nullable=False),
    Column("title", Text, nullable=False),
    Column("due", BigInteger, nullable=False),
    Column("fired", Boolean, nullable=False),
    Index("followups_due", "fired", "due"),
    Index("followups_by_thread", "tenant", "thread"),
)

uploads = Table(
    "uploads",
    metadata,
    Column("id", String, primary_key=True),
    Column("tenant", String, nullable=False),
    Column("user", String, nullable=False),
    Column("run", String, nullable=False),
    Column("name", String, nullable=False),
    Column("digest", String, nullable=False),
    Column("size", BigInteger, nullable=False),
    Column("created_at", BigInteger, nullable=False),
    Index("uploads_by_user", "tenant", "user"),
)

profiles = Table(
    "profiles",
    metadata,
    Column("tenant", String, primary_key=True),
    Column("user", String, primary_key=True),
    Column("name", String, primary_key=True),
    Column("version", String, primary_key=True),
    Column("description", Text),
    Column("digest", String, nullable=False),
    Column("document", Text, nullable=False),
    Column("added_at", BigInteger, nullable=False),
)

# `due` is when a mission next has something to do, as far as the journal knows.
missions = Table(
    "missions",
    metadata,
    Column("tenant", String, primary_key=True),
    Column("id", String, primary_key=True),
    Column("run", String, nullable=False),
    Column("due", BigInteger),
    Index("missions_by_run", "run"),
    Index("missions_due", "due"),
)

schedules = Table(
    "schedules",
    metadata,
    Column("id", String, primary_key=True),
    Column("tenant", String, nullable=False),
    Column("user", String, nullable=False),
    Column("kind", String, nullable=False),
    Column("timing", Text, nullable=False),
    Column("work", Text, nullable=False),
    Column("due", BigInteger),
    Column("last_thread", String),
    Column("skipped", Integer, nullable=False),
    Index("schedules_due", "due"),
)

job_calls = Table(
    "job_calls",
    metadata,
    Column("run", String, primary_key=True),
    Column("tenant", String, nullable=False),
    Column("call", String, nullable=False),
    Column("service", String, nullable=False),
    Column("job", String, nullable=False),
    Column("version", String, nullable=False),
    Column("trigger", String, nullable=False),
    Column("payment", String),
    Index("job_calls_by_call", "call"),
    Index("job_calls_by_service", "tenant", "service", "run"),
)

# The id comes from the payer's nonce. `work` is dropped once its job is queued, so a row outlives an erased run.
payments = Table(
    "payments",
    metadata,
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
    Index("payments_due", "due"),
    Index("payments_by_service", "tenant", "service", "status"),
)

# `key` is the name without its case. `subject` is the person's id at the sign-on provider.
people = Table(
    "people",
    metadata,
    Column("tenant", String, primary_key=True),
    Column("key", String, primary_key=True),
    Column("name", String, nullable=False),
    Column("role", String, nullable=False),
    Column("certified", Text, nullable=False),
    Column("email", String),
    Column("slack", String),
    Column("subject", String),
    Column("signed_in_at", BigInteger),
    Column("removed_by", String),
)

channels = Table(
    "channels",
    metadata,
    Column("id", String, primary_key=True),
    Column("tenant", String, nullable=False),
    Column("kind", String, nullable=False),
    Column("address", String, nullable=False),
    Column("content", String, nullable=False),
    Column("lease_owner", String),
    Column("lease_until", BigInteger),
    Column("problem", Text),  # Why its last delivery failed.
)

deliveries = Table(
    "deliveries",
    metadata,
    Column("channel", String, primary_key=True),
    Column("run", String, primary_key=True),
    Column("seq", Integer, primary_key=True),
    Column("notice", Text, nullable=False),
    Column("attempts", Integer, nullable=False),
    Column("due", BigInteger, nullable=False),
    Column("created_at", BigInteger, nullable=False),
    Index("deliveries_due", "channel", "due"),
)

# The message that a later one about the same wait updates, or answers.
channel_messages = Table(
    "channel_messages",
    metadata,
    Column("channel", String, primary_key=True),
    Column("wait", String, primary_key=True),
    Column("recipient", String, primary_key=True),
    Column("run", String, nullable=False),
    Column("seq", Integer, nullable=False),
    Column("reference", String, nullable=False),
)

mail = Table(
    "mail",
    metadata,
    Column("run", String, primary_key=True),
    Column("mailbox", String, nullable=False),
    Column("sender", String, nullable=False),
    Column("message_id", String, nullable=False),
    Column("subject", String, nullable=False),
    Column("reply_due", BigInteger),  # Set until the run's answer has been sent.
    Index("mail_by_sender", "mailbox", "sender"),
    Index("mail_to_answer", "reply_due"),
)

# Erasing a run deletes its rows from these.
DERIVED_FROM_RUNS = (waits, memories, uploads, missions, job_calls, run_metadata, deliveries, channel_messages, mail)

# The long tests put a throw-away PgBouncer in front of PostgreSQL. conda-forge has none.
FULL_NEEDS += .tools/pgbouncer/pgbouncer

.tools/pgbouncer/pgbouncer:
	@mkdir -p $(@D)
	@PATH="$$PATH:/usr/sbin"; \
	command -v pgbouncer >/dev/null || { [ "$$(id -u)" = 0 ] && apt-get update -qq \
		&& DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends pgbouncer; } \
		|| { echo "The long tests need pgbouncer. Install it, and try again." >&2; exit 1; }; \
	ln -sf "$$(command -v pgbouncer)" $@

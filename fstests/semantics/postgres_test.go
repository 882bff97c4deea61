//go:build soak

package semantics_test

import (
	"testing"

	"github.com/dfs/dfs/fstests/probe"
)

// TestPostgreSQL runs pgbench on one mount, crashes the server, and recovers on the other.
func TestPostgreSQL(t *testing.T) {
	probe.NeedRoot(t)
	pair := probe.StartPair(t)
	a, b := pair.NewDir(t)
	probe.Shell(t, a, b, `
		PATH=$(ls -d /usr/lib/postgresql/*/bin | tail -1):$PATH
		export PGHOST=$1 PGUSER=postgres PGDATABASE=postgres
		chmod 777 $PGHOST; cd $PGHOST
		as() { setpriv --reuid=nobody --regid=nogroup --clear-groups "$@"; }
		start() { as pg_ctl -w -D $1/db -l server.log -o "-k $PGHOST -c listen_addresses= -c shared_buffers=8MB" start; }
		as initdb -U postgres --data-checksums $A/db
		trap 'as pg_ctl -D $A/db -m immediate stop || true; cat server.log' EXIT
		start $A
		pgbench -i -s 5; pgbench -c 8 -T 20
		as pg_ctl -w -D $A/db -m immediate stop
		start $B
		[[ $(psql -Atc 'select (select sum(abalance) from pgbench_accounts) = (select sum(delta) from pgbench_history)') == t ]]
		pg_amcheck --install-missing --heapallindexed
		as pg_ctl -w -D $B/db stop
		pg_checksums $A/db
		if grep -E 'ERROR|PANIC' server.log; then false; fi`, pair.Mkdir("postgres"))
}

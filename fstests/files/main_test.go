// Package files_test runs the file commands against real daemons, and beside coreutils.
package files_test

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dfs/dfs/fstests/cluster"
	"github.com/dfs/dfs/fstests/probe"
)

func TestMain(m *testing.M) { cluster.Main(m) }

// prelude is what scripts can call.
const prelude = `
export LC_ALL=C XDG_CACHE_HOME=$PWD/../cache
umask 022
# fails MESSAGE COMMAND...: the command exits with 1 and says so.
fails() {
	local want=$1 said code=0; shift
	said=$("$@" 2>&1) || code=$?
	[[ $code == 1 && $said == *"$want"* ]] || { echo "$*: exit $code, '$said', want '$want'" >&2; return 1; }
}
same() { [[ $1 == "$2" ]] || { printf 'got:\n%s\nwant:\n%s\n' "$1" "$2" >&2; return 1; }; }
# shape DIR: names, types, modes, owners, link counts, targets and contents.
shape() (
	cd "$1"
	find . -mindepth 1 \( -type d -printf '%p d %m %U:%G\n' -o -printf '%p %y %m %U:%G %n %s %l\n' \) | sort
	find . -type f -size -64M -print0 | sort -z | xargs -0r cksum
)
stamps() (cd "$1"; find . -printf '%p %T@\n' | sort)
xattrs() (cd "$1"; find . -print0 | sort -z | xargs -0 getfattr -hd -m - -e hex)
await() { for _ in {1..1200}; do "$@" && return; sleep 0.05; done; echo "never: $*" >&2; return 1; }
trap 'echo "line $LINENO: $BASH_COMMAND" >&2' ERR
`

// place is one test's directories: $D in dfs, the same on a mount as $M, and a local one to work in.
type place struct {
	*testing.T
	cluster               *cluster.Cluster
	inDfs, mounted, local string
}

type suite struct {
	*testing.T
	cluster *cluster.Cluster
	mount   *cluster.Mount
}

func start(t *testing.T) suite {
	probe.NeedRoot(t)
	c := cluster.Start(t, cluster.Config{})
	return suite{t, c, c.Mount()}
}

func (s suite) check(name string, test func(place)) {
	s.Run(name, func(t *testing.T) {
		dir := filepath.Base(t.Name())
		s.cluster.Mkdir(dir)
		p := place{t, s.cluster, "/" + dir, s.mount.Path(dir), s.cluster.Mkdir(dir + "/local")}
		p.shell(`mkdir "$M"`)
		test(p)
	})
}

func (s suite) script(name, script string) { s.check(name, func(p place) { p.shell(script) }) }

func (p place) command(script string) *exec.Cmd {
	cmd := p.cluster.Command("bash", "-Eeuo", "pipefail", "-c", strings.TrimSpace(prelude)+"\n"+script)
	cmd.Dir, cmd.Env = p.local, append(cmd.Env, "D="+p.inDfs, "M="+p.mounted)
	return cmd
}

func (p place) shell(script string) string {
	p.Helper()
	result := p.cluster.Run(p.command(script))
	require.Zero(p, result.Code, result.Stderr)
	return result.Stdout
}

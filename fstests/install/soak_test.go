//go:build soak

package install_test

import (
	"regexp"
	"runtime"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dfs/dfs/fstests/cluster"
)

const module = "github.com/dfs/dfs"

// clone gets the last commit into the machine's /shared/source.
func clone(m *machine) {
	onHost(m.t, m.shared, `git clone -q --depth 1 "file://$1" source`, cluster.SourceDir(m.t))
}

// providePackage puts the packages where the machines' commands run.
func providePackage(machines []*machine) {
	m := machines[0]
	clone(m)
	onHost(m.t, m.shared, `make -C source package ARCHES="$1"; mv source/dist/* .`, runtime.GOARCH)
}

func TestPackagesLeaveDataAndKeyAlone(t *testing.T) {
	first := newMachines(t, 1)[0]
	providePackage([]*machine{first})
	for name, commands := range map[string]struct{ install, upgrade, remove string }{
		"deb": {"dpkg -i dfs_*.deb", "dpkg -i dfs_*.deb", "dpkg --purge dfs"},
		// Debian's rpm does not know that fuse3 is installed.
		"rpm": {"rpm -i --nodeps --force-debian dfs-*.rpm", "rpm -U --nodeps --force --force-debian dfs-*.rpm", "rpm -e --force-debian dfs"},
	} {
		t.Run(name, func(t *testing.T) {
			m := newMachines(t, 1)[0]
			onHost(t, first.shared, `cp *."$1" "$2"`, name, m.shared)
			m.run(commands.install)
			m.startServers()
			checkUnits(t, m)
			const listState = `cat /etc/dfs/* /run/dfs-*.pid /mnt/dfs/greeting; stat -c '%n %U %a' /etc/dfs/key /var/lib/dfs/*`
			state := m.run(listState)
			m.run(commands.upgrade)
			require.Equal(t, state, m.run(listState))

			m.run("umount /mnt/dfs\n" + commands.remove + "\ntest ! -e /usr/bin/dfs -a ! -e /run/dfs-master.pid -a ! -e /run/dfs-chunkd.pid")
			m.run(commands.install + "\necho m1 >/etc/dfs/masters; systemctl start dfs-master dfs-chunkd")
			require.Equal(t, "hello\n", m.run(mountIt+`cat /mnt/dfs/greeting`))
		})
	}
	t.Run("tar", func(t *testing.T) {
		m := newMachines(t, 1)[0]
		onHost(t, first.shared, `cp *.tar.gz "$1"`, m.shared)
		m.run(`tar -C /usr/local --strip-components 1 -xf dfs-*.tar.gz; systemd-sysusers dfs.conf
			install -D -m 644 /usr/local/share/dfs/dfs.conf /etc/dfs/dfs.conf`)
		m.startServers()
		require.Equal(t, "hello\n", m.run("umount /mnt/dfs\n"+mountIt+`cat /mnt/dfs/greeting`))
	})
	t.Run("make install has the same files", func(t *testing.T) {
		onHost(t, first.shared, `make -C source install DESTDIR="$PWD/made" PREFIX=/usr HELPERDIR=/usr/sbin; dpkg-deb -x dfs_*.deb packed
			diff -r --no-dereference --exclude=bin made packed; diff <(ls made/usr/bin) <(ls packed/usr/bin)`)
	})
}

func TestMakeInstallFromAClone(t *testing.T) {
	m := newMachines(t, 1)[0]
	clone(m)
	onHost(t, m.shared, `make -C source`)
	m.run(`make -C source install; systemd-sysusers dfs.conf`) // As under sudo, Go is not on the PATH.
	m.startServers()
	require.Equal(t, "hello\n", m.run("umount /mnt/dfs\n"+mountIt+`cat /mnt/dfs/greeting`))
}

// withProxy starts a script in which the last commit is version 0.1.0 of the module.
// Its dependencies come from this host's module cache, which stays as it is.
const withProxy = `versions=$PWD/proxy/` + module + `/@v; mkdir -p "$versions"
	git -C source archive --format=zip --prefix=` + module + `@v0.1.0/ HEAD >"$versions/v0.1.0.zip"
	cp source/go.mod "$versions/v0.1.0.mod"; echo '{"Version": "v0.1.0"}' >"$versions/v0.1.0.info"; echo v0.1.0 >"$versions/list"
	export GOPROXY=file://$PWD/proxy,file://$(go env GOMODCACHE)/cache/download
	export GOMODCACHE=$PWD/modules GOSUMDB=off GOFLAGS='-modcacherw -trimpath' GOBIN=$PWD/bin
`

func TestGoInstallAndTheLibrary(t *testing.T) {
	m := newMachines(t, 1)[0]
	clone(m)
	example := regexp.MustCompile("(?s)```go\n(package main.*?)```").FindStringSubmatch(readPage(t, "docs/library.md"))
	require.NotNil(t, example)
	onHost(t, m.shared, withProxy+`go install `+module+`/tools/dfs@latest
		mkdir example; cd example; echo "$1" >main.go; go mod init example; go get `+module+`/client; go install .`, example[1])

	require.Contains(t, m.run(`dfs version`), "v0.1.0")
	m.run(`setsid -f dfs up /mnt/up &>/var/log/dfs-up.log`)
	m.await(`cat /var/log/dfs-up.log`, "Ctrl-C")
	const connect = `eval "$(grep -o 'export .*' /var/log/dfs-up.log)"` + "\n"
	require.Equal(t, "world\n", m.run(connect+`example`))
	require.Equal(t, "world\n", m.run(connect+`mkdir /mnt/dfs; dfs mount :/ /mnt/dfs; cat /mnt/dfs/hello`))
}

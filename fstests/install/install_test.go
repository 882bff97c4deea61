package install_test

import (
	"encoding/json"
	"fmt"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/dfs/dfs/fstests/cluster"
)

func TestAnInstalledMachine(t *testing.T) {
	t.Parallel()
	m := newMachines(t, 1)[0]
	const listFiles = `find /usr/local/{bin,lib/sys*,share} /sbin/ ! -type d -path '*dfs*' 2>/dev/null || true`
	before := m.run(listFiles)
	makeInstall("/usr/local", m)
	m.run(`systemd-sysusers dfs.conf`)
	m.startServers()
	step := func(name string, check func(*testing.T, *machine)) {
		t.Run(name, func(t *testing.T) {
			same := *m
			same.t = t
			check(t, &same)
		})
	}
	step("the units are sound", checkUnits)
	step("the chunkd goes by the host's name", func(t *testing.T, m *machine) {
		require.Contains(t, m.run(`dfs locate /greeting`), "m1:7410")
	})
	step("settings", checkSettings)
	step("logs", checkLogs)
	step("a mount logs to syslog", checkSyslog)
	step("uninstalling keeps what is the user's", func(t *testing.T, m *machine) {
		const listKept = `cat /etc/dfs/* /var/lib/dfs/*/dfs.json`
		kept := m.run(listKept)
		m.run(`make -C source -o bin/dfs install; make -C source uninstall`)
		require.Equal(t, kept, m.run(listKept))
		require.Equal(t, before, m.run(listFiles))
	})
}

func checkUnits(t *testing.T, m *machine) {
	require.Empty(t, m.run(`systemd-analyze verify --man=no dfs-master.service dfs-chunkd.service`))
	m.run(`ls "$(dirname "$(command -v dfs)")"/../share/man/man1/dfs-{master,chunkd}.1.gz`)
	require.Equal(t, "dfs\ndfs\n", m.run(`for pid in $(cat /run/dfs-*.pid); do stat -c %U "/proc/$pid"; done`))
}

func checkSettings(t *testing.T, m *machine) {
	m.run(`printf '\xef\xbb\xbfMaster = m1 \r\n[ Status ]\r\nJSON=Yes # note\r\n[mount]\r\noptions = noexec, nodev\r\n' >windows.conf`)
	require.True(t, json.Valid([]byte(m.run(`DFS_CONFIG=windows.conf dfs status || true`))))
	require.False(t, json.Valid([]byte(m.run(`DFS_CONFIG=windows.conf DFS_STATUS_JSON=no dfs status || true`))))
	require.Equal(t, "rw,noexec,noatime\n", m.run(`mkdir /mnt/b; DFS_CONFIG=windows.conf dfs mount -o dev,noatime :/ /mnt/b
		findmnt -no VFS-OPTIONS /mnt/b; umount /mnt/b`))

	for text, want := range map[string]string{
		`[chunkd]\nrak = r1`:        `bad.conf, line 2: unknown setting "rak"`,
		`[mount]\noptions = frob`:   `bad.conf, line 2: options: mount option "frob"`,
		`[mount]\noptions = key=/k`: "write `key = FILE`",
	} {
		require.Contains(t, m.run(`printf '`+text+`' >bad.conf; ! DFS_CONFIG=bad.conf dfs mount :/ /mnt/b`), want)
	}
	m.run(`echo wrong >bad.conf; export DFS_CONFIG=bad.conf; dfs help mount; dfs keygen /root/new/folder/key`)
	// Every example in the file that is installed names a real flag.
	m.run(`sed 's/^#\([a-z]\)/\1/' /usr/local/share/dfs/dfs.conf >all.conf; DFS_CONFIG=all.conf dfs mount --fake :/ /mnt/b`)
}

func checkLogs(t *testing.T, m *machine) {
	require.Empty(t, m.run(`cat /var/log/dfs-{master,chunkd,mount}.log`), "all is well")
	// This one fails, since the unit has the directory.
	output := m.run(`! DFS_LOG_FORMAT=json dfs master --debug --listen :7500`)
	require.Contains(t, output, `"level":"error"`)
	for line := range strings.Lines(output) {
		require.True(t, json.Valid([]byte(line)), line)
	}
	m.run(`! dfs mount :/missing /mnt/b`)
	require.Contains(t, m.run(`cat /var/log/dfs-mount.log`), `msg="the mount failed"`)
}

func checkSyslog(t *testing.T, m *machine) {
	syslog, err := net.ListenPacket("unixgram", fmt.Sprintf("/proc/%d/root/dev/log", m.init))
	require.NoError(t, err)
	defer syslog.Close()
	m.run(`rm /var/log/dfs-mount.log; dfs mount :/missing /mnt/b && exit 1; ! grep "the mount failed" /var/log/dfs-mount.log`)
	require.NoError(t, syslog.SetReadDeadline(time.Now().Add(cluster.Patience)))
	message := make([]byte, 4096)
	n, _, err := syslog.ReadFrom(message)
	require.NoError(t, err)
	require.Regexp(t, `^<27>.* dfs-mount\[.*the mount failed.*mount=/mnt/b`, string(message[:n]))

	m.run(`dfs mount :/ /mnt/b; for p in /proc/[0-9]*; do if grep -qsx /mnt/b <(tr '\0' '\n' <$p/cmdline); then kill -QUIT ${p#/proc/}; fi; done`)
	m.await(`cat /var/log/dfs-mount.log`, `goroutine 1 `)
}

func TestStagingUnderAPathWithSpaces(t *testing.T) {
	t.Parallel()
	m := newMachines(t, 1)[0]
	makeInstall("/usr/local", m)
	m.run(`make -C source -o bin/dfs install DESTDIR="/staged dir" PREFIX=/usr; ls "/staged dir/etc/dfs/dfs.conf"`)
	require.Contains(t, m.run(`"/staged dir/usr/bin/dfs-mount" --help`), "connect_timeout")
	require.Equal(t, "/usr/bin/dfs\n", m.run(`readlink "/staged dir/sbin/mount.fuse.dfs"`))
}

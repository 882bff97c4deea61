package semantics_test

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/dfs/dfs/fstests/cluster"
	"github.com/dfs/dfs/fstests/probe"
	"github.com/dfs/dfs/internal/posix"
)

func TestPrograms(t *testing.T) {
	t.Parallel()
	pair := probe.StartPair(t)
	pair.Check("git", git)
	pair.Check("SQLite", sqlite)
	pair.Check("tar and rsync", archivers)
	pair.Check("cp -a", cpKeepsTimes)
	pair.Check("sparse file", sparseFile)
	pair.Check("tail -f", tailFollows)
	pair.Check("extending in turns", extendingInTurns)
	pair.Check("exec", execCold)
	pair.Check("interval timer", underSignals)
}

func git(t *testing.T, a, b probe.Dir) {
	probe.Shell(t, a, b, `
		export GIT_CONFIG_GLOBAL=$PWD/config GIT_CONFIG_NOSYSTEM=1
		git config --global user.name Test; git config --global user.email test@example.com
		git init -q origin; cp -r "$1"/{client,master,mount} origin
		git -C origin add .; git -C origin commit -qm first
		git clone -q --no-local origin $A/repo
		git -C $B/repo fsck --full --strict
		diff -r -x .git origin $B/repo
		[[ -z $(git -C $B/repo status --porcelain) ]]
		git -C $B/repo mv client renamed; git -C $A/repo commit -qm second
		git -C $B/repo gc -q; git -C $A/repo checkout -q HEAD~
		git -C $A/repo fsck --full --strict
		diff -r -x .git origin $B/repo`, cluster.SourceDir(t))
}

func sqlite(t *testing.T, a, b probe.Dir) {
	require.Equal(t, "ok\n1040\nwal\nok\n1080\n", probe.Shell(t, a, b, `
		sql() { sqlite3 -bail -cmd '.timeout 60000' "$@"; }
		insert() { for i in {1..20}; do echo "insert into t values (null, randomblob(3000));"; done | sql $1/db; }
		sql $A/db 'create table t (id integer primary key, data); create index i on t (data);
			insert into t select null, randomblob(1000) from generate_series(1, 2000);'
		sql $B/db 'delete from t where id % 2; vacuum'
		insert $A & insert $B; wait $!
		sql $A/db 'vacuum'; sql $B/db 'pragma integrity_check; select count(*) from t'
		# A write-ahead log needs shared memory, so its writers are on one mount.
		sql $A/db 'pragma journal_mode = wal'
		insert $A & insert $A; wait $!
		sql $B/db 'pragma integrity_check; select count(*) from t'`))
}

func archivers(t *testing.T, a, b probe.Dir) {
	probe.Shell(t, a, b, `
		cp -r "$1"/master tree; cd tree
		ln master.go hard; ln -s nowhere soft; mkfifo fifo; truncate -s 5M sparse; echo end >>sparse
		setfattr -n user.x -v y hard; setfacl -m u:7002:r hard; setfacl -d -m g:7100:rx kv
		chmod 2750 wal; touch -h -d '2003-04-05 06:07:08.123456789' soft kv hard; cd ..
		same() { diff /dev/null <(rsync -aHAXcni --delete --modify-window=-1 tree/ $1/); }

		tar -cf tree.tar --format=posix --xattrs --acls --sparse tree
		tar -xpf tree.tar --xattrs --acls -C $A
		tar -df tree.tar -C $B; same $B/tree
		tar -cf /dev/stdout -C $B tree | cat >/dev/null

		rsync -aHAXS --modify-window=-1 tree/ $A/synced/; same $B/synced
		echo more >>tree/hard; rm -r tree/wal; mv tree/kv tree/moved
		rsync -aHAX --delete --modify-window=-1 --inplace --no-whole-file tree/ $B/synced/; same $A/synced`, cluster.SourceDir(t))
}

func cpKeepsTimes(t *testing.T, a, b probe.Dir) {
	probe.Shell(t, a, b, `head -c 3M /dev/urandom >f; touch -d @1049522828.123456789 f; cp -a f $A`)
	for range 2 {
		require.Equal(t, unix.Timespec{Sec: 1049522828, Nsec: 123456789}, probe.Stat(t, b.Path("f")).Mtim)
		time.Sleep(time.Second) // Anything that was buffered is committed by now.
	}
	probe.Shell(t, a, b, `[[ $(stat -c %.9Y $A/f $B/f | uniq) == 1049522828.123456789 ]]`)
}

func sparseFile(t *testing.T, a, b probe.Dir) {
	const size, at = 1 << 30, 700 * mib
	file, data := probe.Open(t, a.Path("f"), os.O_RDWR|os.O_CREATE), probe.Noise(1, page)
	require.NoError(t, file.Truncate(size))
	probe.WriteAt(t, file, data, at)
	requireOnePage := func(path string) {
		file := probe.Open(t, path, os.O_RDONLY)
		start, err := file.Seek(0, unix.SEEK_DATA)
		require.NoError(t, err)
		end, err := file.Seek(start, unix.SEEK_HOLE)
		require.NoError(t, err)
		_, err = file.Seek(end, unix.SEEK_DATA)
		require.ErrorIs(t, err, unix.ENXIO)
		stat := probe.Fstat(t, file)
		require.Equal(t, []int64{at, at + page, size, page}, []int64{start, end, stat.Size, stat.Blocks * 512})
		probe.SameBytes(t, data, probe.ReadAt(t, file, page, at))
	}
	requireOnePage(a.Path("f"))
	probe.Shell(t, a, b, `cp --sparse=always $A/f $B/copy; cp $B/f $B/clone`)
	requireOnePage(a.Path("copy"))
	requireOnePage(a.Path("clone"))
}

func tailFollows(t *testing.T, a, b probe.Dir) {
	want := probe.Noise(1, posix.DefaultBlockSize+8*mib)
	file := probe.Open(t, a.Path("f"), os.O_WRONLY|os.O_CREATE|os.O_APPEND)
	tail := exec.Command("tail", "-f", "-c", "+1", "-s", "0.005", b.Path("f"))
	output, err := tail.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, tail.Start())
	defer func() { _, _ = tail.Process.Kill(), tail.Wait() }()
	var writer errgroup.Group
	writer.Go(func() (err error) {
		for rest := bytes.NewBuffer(want); rest.Len() > 0 && err == nil; {
			_, err = file.Write(rest.Next(300_001))
		}
		return err
	})
	got := make([]byte, len(want))
	_, err = io.ReadFull(output, got)
	require.NoError(t, cmp.Or(writer.Wait(), err))
	probe.SameBytes(t, want, got)
}

// extendingInTurns is how PostgreSQL grows a table.
func extendingInTurns(t *testing.T, a, b probe.Dir) {
	const writers, turns, block = 8, 400, 8192
	for name, dirs := range map[string][]probe.Dir{"one mount": {a}, "two mounts": {a, b}} {
		var files []*os.File
		for i := range writers {
			files = append(files, probe.Open(t, dirs[i%len(dirs)].Path(name), os.O_RDWR|os.O_CREATE))
		}
		var done atomic.Bool
		var watchers errgroup.Group
		for _, dir := range dirs {
			watchers.Go(func() error { return watchSize(dir.Path(name), &done) })
		}
		t.Cleanup(func() { done.Store(true) })
		for turn := range turns {
			file := files[turn*3%writers]
			end, err := file.Seek(0, io.SeekEnd)
			require.NoError(t, err)
			require.EqualValues(t, turn*block, end, name)
			probe.WriteAt(t, file, probe.Noise(byte(turn), block), int(end))
		}
		done.Store(true)
		require.NoError(t, watchers.Wait())
	}
}

func watchSize(path string, done *atomic.Bool) error {
	for largest := int64(0); !done.Load(); time.Sleep(100 * time.Microsecond) {
		var stat unix.Stat_t
		if err := unix.Stat(path, &stat); err != nil {
			return err
		}
		if stat.Size < largest {
			return fmt.Errorf("the size fell from %d to %d", largest, stat.Size)
		}
		largest = stat.Size
	}
	return nil
}

func execCold(t *testing.T, a, b probe.Dir) {
	probe.Shell(t, a, b, `
		cp "$1" $A/program; $B/program --help | grep mount >/dev/null
		cp /bin/echo $A/program; [[ $($B/program replaced) == replaced ]]`, cluster.Binary(t))
}

// underSignals uses bare system calls, since package os would hide an EINTR.
func underSignals(t *testing.T, a, b probe.Dir) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	thread, stop := unix.Gettid(), make(chan struct{})
	defer close(stop)
	go func() {
		for ticks := time.Tick(time.Millisecond); ; {
			select {
			case <-stop:
				return
			case <-ticks:
				_ = unix.Tgkill(os.Getpid(), thread, unix.SIGURG) // The runtime handles it, and needs it no longer at the end.
			}
		}
	}()
	data := probe.Noise(1, 100_000)
	for i := range 100 {
		fd, err := unix.Open([]probe.Dir{a, b}[i%2].Path(fmt.Sprint(i)), os.O_WRONLY|os.O_CREATE|os.O_EXCL|unix.O_CLOEXEC, 0o644)
		require.NoError(t, err)
		n, err := unix.Write(fd, data)
		require.NoError(t, cmp.Or(err, unix.Fsync(fd), unix.Close(fd)))
		require.Equal(t, len(data), n)
	}
}

func TestDf(t *testing.T) {
	t.Parallel()
	c := cluster.Start(t, cluster.Config{Chunkds: 4})
	m := c.Mount()
	df := func() (total, free uint64) {
		_, err := fmt.Sscan(c.Shell(`df -B1 --output=size,avail $1 | tail -1`, m.Dir), &total, &free)
		require.NoError(t, err)
		require.True(t, 0 < free && free <= total, "%d of %d bytes are free", free, total)
		return total, free
	}
	before, _ := df()
	require.InEpsilon(t, c.Status().TotalBytes/posix.DefaultReplication, before, 0.01)
	c.Chunkds[0].Kill()
	after, _ := df()
	if probe.Soak { // A node counts as lost after half a minute.
		c.Await("df shows less room", func() bool { after, _ = df(); return after < before })
		require.InEpsilon(t, before/4*3, after, 0.01)
	}
	require.LessOrEqual(t, after, before)

	// df also calls stat, which waits for the master like any call once the lease has run out.
	c.Masters[0].Freeze()
	defer c.Masters[0].Thaw()
	var space unix.Statfs_t
	require.NoError(t, unix.Statfs(m.Dir, &space))
	require.Equal(t, after, space.Blocks*uint64(space.Frsize))
}

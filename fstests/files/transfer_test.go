package files_test

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/dfs/dfs/fstests/probe"
)

// awkward adds to the sample what copies tend to lose.
const awkward = `
head -c 9000001 /dev/urandom > large
truncate -s 1T huge; echo middle | dd of=huge bs=1M seek=5000 conv=notrunc status=none
echo raw > $'not \xff utf-8\n'; : > "$(printf 'n%.0s' {1..255})"
ln link hardlink-to-symlink; mknod device c 1 3; ln dir/inner third
setfattr -n user.colour -v $'\x01blue' dir/inner; setfacl -m u:7002:r file; setfacl -dm g:7100:rx other
chown -h 7002 link; touch -h -d 2001-01-01 link; chmod 555 dir
`

func TestTransfers(t *testing.T) {
	t.Parallel()
	s := start(t)
	s.script("round trip", `
		mkdir src; (cd src`+sample+awkward+`)
		setfacl -dm u:7001:rwx "$M"
		dfs put -a src $D; dfs cp -a $D/src $D/clone; dfs get -a $D/clone back
		for copy in "$M/src" "$M/clone" back; do
			for view in shape stamps xattrs; do same "$($view "$copy")" "$($view src)"; done
			(($(du -k "$copy/huge" | cut -f1) < 100))
			same "$(dd if="$copy/huge" bs=1M skip=5000 count=1 status=none | tr -d '\0')" middle
			same "$(stat -c %t,%T "$copy/device")" 1,3
		done
		same "$(dfs locate $D/clone/large)" "$(dfs locate $D/src/large)"
		same "$(dfs put -av src $D; dfs get -avT $D/clone back)" ''
		same "$(stamps "$M/src")" "$(stamps src)"`)
	s.script("reruns copy what differs", `
		mkdir src; echo one > src/small; echo same > src/same; head -c 9M /dev/urandom > src/large; truncate -s 9M src/sparse
		# poke FILE changes a byte, and leaves the size and the modification time.
		poke() { touch -r "$1" stamp; printf "$2" | dd of="$1" bs=1 seek=2 conv=notrunc status=none; touch -r stamp "$1"; }
		changed() { "$@" | sed 's|.*/||' | sort | tr -d '"\n'; }
		sleep 0.05; dfs put -rp src $D; dfs get -rp $D/src back
		for file in small large sparse; do poke src/$file AAAA; done; printf 'onA\n' > src/small
		same "$(changed dfs put -rpv src $D)" largesmallsparse
		same "$(changed dfs get -rpvT $D/src back)" largesmallsparse
		for file in large sparse; do poke "$M/src/$file" BBBB; poke back/$file CCCC; done
		same "$(changed dfs put -rpv src $D)" largesparse
		poke back/small D
		same "$(changed dfs get -rpvT $D/src back)" largesmallsparse
		diff -r src "$M/src"; diff -r src back
		chmod 600 src/same; same "$(dfs put -rpv src $D; stat -c %a "$M/src/same")" 600
		same "$(changed dfs put -v --replication 2 src/same $D/src; dfs stat -c %r $D/src/same)" same2`)
	s.check("a store to a mapping is not missed", func(p place) {
		name := filepath.Join(p.local, "mapped")
		probe.Put(p, name, probe.Noise(1, 9<<20))
		mapping := probe.Map(p, probe.Open(p, name, os.O_RDWR), 4096, unix.PROT_WRITE)
		mapping[0]++
		time.Sleep(50 * time.Millisecond) // Until then, its age alone denies it a receipt.
		p.shell(`dfs put mapped $D`)
		mapping[0]++
		p.shell(`dfs put mapped $D; cmp mapped "$M/mapped"`)
	})
	s.script("no half file", `
		echo old > "$M/kept"; mkfifo feed
		for signal in KILL TERM; do
			for name in new kept; do
				dfs put - $D/$name < feed & exec 3> feed
				head -c 3M /dev/zero >&3
				kill -$signal $!; code=0; wait $! 2>/dev/null || code=$?; exec 3>&-
				[[ $signal == KILL ]] || same $code 130
				[[ $signal == TERM ]] || break
			done
		done
		same "$(ls -A "$M"; cat "$M/kept")" $'kept\nold'`)
	s.script("a link does not replace what it leads to", `
		mkdir "$M"/{a,b}; echo only > "$M/b/f"; ln -s ../b/f "$M/a/f"
		fails 'same file' dfs cp -rT $D/a $D/b; fails 'same file' dfs put -rT "$M/a" $D/b; fails 'same file' dfs get -rT $D/a "$M/b"
		same "$(cat "$M/b/f")" only`)
	s.script("no clobber holds to the end", `
		mkfifo feed; dfs put -n - $D/name < feed 2> said & exec 3> feed
		head -c 3M /dev/zero >&3; echo first > "$M/name"; exec 3>&-
		wait $! || grep -q 'file exists' said; same "$(cat "$M/name")" first
		dfs get -n $D/name new; same "$(cat new)" first`)
	// Each command waits for its output to be read, while another tree takes the place of the one that it is in.
	s.script("walks stay in their tree", `
		long=$(printf 'n%.0s' {1..200}); mkdir tree; (cd tree; touch "$long"{1..900}); dfs put -rT tree $D/precious
		for command in 'rm -rv' 'chmod -Rv 700'; do
			dfs mkdir $D/top; dfs cp -r $D/precious $D/top/dir
			dfs $command $D/top 2>&1 | { read -r; dfs mv $D/top/dir $D/moved; ln -s ../precious "$M/top/dir"; cat > /dev/null; } || true
			same "$(dfs ls -l $D/precious | grep -c '^-rw-r--r--')" 900; dfs rm -rf $D/top $D/moved
		done`)
	s.script("a full disk keeps the old file", `
		mkdir small; mount -t tmpfs -o size=1M none small; trap 'umount small' EXIT
		head -c 2M /dev/urandom > "$M/file"; echo old > small/file
		fails '"small/file": no space left on device' dfs get $D/file small
		fails '"small/file": no space left on device' dfs getmerge $D small/file
		same "$(ls -A small; cat small/file)" $'file\nold'
		fails 'standard output: no space left on device' sh -c 'dfs cat $D/file > /dev/full'`)
	s.script("get stays inside its target", `
		mkdir -p outside target/tree "$M/tree/dir"; echo mine | tee outside/file > outside/linked
		echo theirs | tee "$M/tree/file" "$M/tree/dir/file" > "$M/tree/new"; echo mine > "$M/tree/linked"; chmod 600 "$M/tree/linked"
		ln -s ../../outside target/tree/dir; ln -s "$PWD/outside/file" target/tree/file; ln -s ../../outside/new target/tree/new
		ln outside/linked target/tree/linked
		fails '"target/tree/dir": is not a directory' dfs get -a $D/tree target
		same "$(cd outside; stat -c '%n %a' *; cat *)" $'file 644\nlinked 644\nmine\nmine'
		same "$(cat target/tree/{file,new})" $'theirs\ntheirs'
		mkdir deep; dfs get -r $D/tree/dir/.. deep; same "$(ls deep | xargs)" 'dir file linked new'`)
	s.script("streams", `
		echo one | dfs put - $D/a; dfs put <(echo two) $D/b; dfs put /proc/version /sys/class/net/lo/mtu $D
		cmp /proc/version "$M/version"; same "$(cat "$M/mtu")" "$(cat /sys/class/net/lo/mtu)"; rm "$M"/{version,mtu}
		echo three | dfs put --append "$M/a" - $D/a
		same "$(dfs get $D/a $D/b - | xargs)" 'one one three two'
		mknod null c 1 3; dfs get $D/a null; [[ -c null ]]
		echo first > log; dfs get $D/b /dev/stdout >> log; same "$(xargs < log)" 'first two'
		mkdir "$M/sub"; printf zero > "$M/0"; dfs getmerge --nl $D $D/b merged; same "$(xargs < merged)" 'zero one one three two two'
		fails "\"$D/missing\": no such file" dfs getmerge $D/a $D/missing none; [[ ! -e none ]]
		head -c 3M /dev/zero | dfs put --replication 2 --block-size 1M - $D/laid; same "$(dfs stat -c '%r %o' $D/laid)" '2 1048576'
		same "$(dfs locate $D/laid | awk 'NR > 1 {print NF}' | sort -u)" 5
		same "$(dfs cat $D/laid 2>&1 | head -c 1 | wc -c; echo "${PIPESTATUS[0]}")" $'1\n141'`)
	s.script("refusals", `
		mkdir -p dir a b "$M/dir/sub"; touch file a/x b/x
		fails '"dir": is a directory; -r' dfs put dir file $D; [[ -e $M/file ]]
		fails '"missing": no such file' dfs put missing $D
		fails '"file": paths in dfs start with a slash' dfs put $D/file file
		fails 'would both become' dfs put a/x b/x $D
		fails 'exclude each other' dfs put --append -n file $D/file
		fails 'has no name' dfs put - $D
		fails 'from 1.0 MiB to 1.0 GiB' dfs put --block-size 4k file $D
		fails 'lies inside' dfs cp -r $D/dir $D/dir/sub
		fails 'lies inside' dfs put -r "$M/dir" $D/dir/sub; fails 'lies inside' dfs get -r $D/dir "$M/dir"
		fails 'never removed' dfs rm -rf /
		ln -s dir "$M/link"; fails 'not a directory' dfs rm -r $D/link/; [[ -d $M/dir/sub ]]
		fails "\"$D/\\x1b[2J\": no such file" dfs cat $D/$'\e[2J'`)
	s.script("another user", `
		install -m 644 "$DFS_KEY_FILE" key; export DFS_KEY_FILE=$PWD/key
		mkdir -p src/locked; echo a > src/locked/file; echo b > src/tool; echo c > src/secret
		setfattr -n user.a -v 1 src/locked/file; chmod 444 src/locked/file; chmod 555 src/locked; chmod 4755 src/tool; chmod 600 src/secret
		chown 7001 . "$M"; alice() { setpriv --reuid 7001 --regid 7001 --clear-groups "$@"; }
		fails '"src/secret": permission denied' alice dfs put -a src $D
		same "$(cd "$M/src"; stat -c '%a %u' locked locked/file tool | xargs)" '555 7001 444 7001 755 7001'
		(umask 027; alice dfs get -r $D/src back); same "$(cd back; stat -c %a locked locked/file | xargs)" '550 440'
		alice dfs put src/locked/file $D/protected
		fails 'write-protected' alice dfs put src/tool $D/protected; alice dfs put -f src/tool $D/protected; cmp src/tool "$M/protected"
		fails "\"$D/src/locked/file\": permission denied" alice dfs rm -r $D/src; [[ ! -e $M/src/tool ]]`)
	s.script("a restricted credential", `
		mkdir -p src/dir; echo a > src/dir/file; ln src/dir/file src/twin; ln -s twin src/link; head -c 9M /dev/urandom > src/large; chmod 4755 src/twin
		chown 7001 "$M"; dfs credential create writer --path $D --as 7001:7001; export DFS_KEY_FILE=$(echo "$PWD"/writer*)
		dfs put -a src /; dfs cp -a /src /clone; dfs get -a /clone back
		diff -r src back; same "$(stamps back)" "$(stamps src)"; same "$(stat -c '%a %u %h' "$M/clone/twin")" '755 7001 2'
		echo b > src/twin; same "$(dfs put -av src / | wc -l; dfs cat /src/link)" $'2\nb'
		dfs du /; dfs df; dfs locate /src/large; dfs chmod -R go= /src; dfs rm -r /src /clone; same "$(dfs ls /..)" ''`)
	s.check("a terminal shows progress", func(p place) {
		onTerminal := p.shell(`
			mkfifo feed; script -qfec "dfs put feed $D/file" screen < /dev/null & exec 3> feed
			head -c 1M /dev/zero >&3; await grep -qs 'MiB.*B/s' screen; exec 3>&-; wait $!`)
		require.Regexp(p, `\r\x1b\[K1.0 MiB  .*B/s.*\r\x1b\[K$`, onTerminal)
		require.Empty(p, p.shell(`(echo slow; sleep 0.5) | dfs put - $D/file 2>&1`))
	})
}

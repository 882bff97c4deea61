package files_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

// sample makes a small tree in the current directory. Its sizes are whole sectors, as du on a mount rounds to those.
const sample = `
mkdir -p dir/sub empty other/dir
seq 1000 | head -c 3072 > file
printf '%0512d' 0 > dir/inner
seq 100000 > long; truncate -s 576K long
printf '%0511d\n' 1 > 'dir/sub/with space'
: > .hidden
ln dir/inner dir/hard
ln -s file link; ln -s dir dirlink; ln -s nowhere dangling
mkfifo dir/fifo
truncate -s 5M sparse
chmod 4751 long; chmod 2775 dir/sub; chmod 1777 empty; chown 7001:7002 file
touch -d '2003-04-05 06:07:08.123456789' file; touch -d '1 day ago' long
`

// side spells a command line for one side: @ is the test's directory.
func side(line, prefix, dir string) string { return prefix + strings.ReplaceAll(line, "@", dir) }

func TestBesideCoreutils(t *testing.T) {
	t.Parallel()
	s := start(t)
	s.check("reports", func(p place) {
		p.shell(`cd "$M"` + sample)
		for _, line := range []string{
			"ls @", "ls -a @/dir", "ls -A @", "ls -l @", "ls -lhS @", "ls -ntr @", "ls -Ri @", "ls -d @/dir @/dirlink", "ls @/dirlink @/file @/missing @/empty",
			"ls -l @/dirlink @/file", "ls -l @/dirlink/", "ls @/dangling", "ls -UR @/dir",
			"ls -aFR @", "ls -lF @", "ls -F @/dirlink @/long", "du -am @", "du -k @", "du -bk @/sparse",
			"stat -c '%n %N %F %s %b %B %a %A %f %u %g %i %h %y %Y %z %-8s| %05a %%' @/file @/link @/dir/sub @/long @/dir/fifo @/.hidden", "stat -L -c %i @/link @/dangling",
			"cat @/file - @/link @/dir @/long <<<input",
			"tail @/file", "tail -n 3 @/file @/dir/inner @/.hidden", "tail -n 30000 @/long", "tail -n +30000 @/long", "tail -c 1K @/file", "tail -qc +3000 @/file @/file",
			"tail -n 0 @/file", "tail -21 @/file", "tail -n +0 @/file", "tail -n 1 '@/dir/sub/with space' @/missing",
			"du @", "du -ah @", "du -sc @/dir/sub @/dir @/long", "du -d 1 @", "du -bc @/sparse @/link", "du -s @/dirlink @/missing", "du @/dirlink/",
		} {
			want := p.cluster.Run(p.command(side(line, "", p.mounted)))
			got := p.cluster.Run(p.command(side(line, "dfs ", p.inDfs)))
			assert.Equal(p, strings.ReplaceAll(want.Stdout, p.mounted, p.inDfs), got.Stdout, line)
			assert.Equal(p, min(want.Code, 1), got.Code, "%s: %s", line, got.Stderr)
		}
		p.shell(`
			same "$(dfs -ls $D; dfs --version)" "$(dfs ls $D; dfs version)"
			printf x > "$M"/$'a\\b\nc'
			same "$(dfs checksum $D/long $D/$'a\\b\nc' - <<<input)" "$(sha256sum "$M/long" "$M"/$'a\\b\nc' - <<<input | sed "s|$M|$D|")"
			same "$(printf 123456789 | dfs checksum -a CRC32C -)" 'e3069283  -'`)
	})
	// Each line works on what the lines before it left.
	s.check("changes", func(p place) {
		p.shell(`(cd "$M"` + sample + ")" + sample)
		for _, line := range []string{
			"cp @/file @/link @/empty", "cp @/long @/link", "cp @/file @/link", "cp -a @/link @/file", "cp @/file @/dangling", "cp @/dir @/new", "cp @/file @/new/", "cp @/file @/long @/new",
			"cp -a @/dir @/new", "cp -a @/dir/sub @/new", "cp -R @/dir/sub/. @/other", "cp -r @/dirlink @/link2", "cp -rT @/dir/sub @/other/dir", "cp -r @/dir @/file",
			"cp -n @/dir/inner @/file", "cp -p @/long @/long2", "cp @/missing @/long @/other",
			"mv @/long2 @/link2 @/other/", "mv @/link @/file", "mv @/dir @/dir/sub", "mv -n @/long @/file", "mv -T @/new @/other", "mv @/new @/newer/", "mv @/file @/gone/",
			"cp -t @/empty @/long @/file", "cp -rt @/absent @/dir", "cp -t @/file @/long", "cp -t @/empty", "cp -Tt @/empty @/long",
			"mv -t @/dirlink @/empty/long @/empty/link", "mv -t @/absent @/dir", "mv -t @/file @/long", "mv -t '' @/long",
			"mkdir @/a/b", "mkdir -p -m 700 @/a/b/c @/dirlink", "mkdir @/a", "mkdir -p @/file/x", "mkdir -m g+w,o= @/dir/sub/team",
			"chmod -R go-r,u+X @/newer", "chmod 750 @/dir/sub @/link", "chmod -wx @/long", "chmod bad @/file",
			"chown -R 7001 @/dirlink @/other", "chown :7005 @/link", "chown -h 7002:7002 @/dangling", "chown root: @/other", "chown nobody-here @/file",
			"truncate -s 1K @/file @/made", "truncate -s -100 @/file", "truncate -s %1MB @/made", "truncate -c -s '<5' @/missing @/long", "truncate -s 1 @/dir", "truncate -s 1.5 @/file",
			"rm", "rm -f", "rm @/dir", "rm -d @/a/b/c @/a", "rm -f @/missing @/file/x @/link", "rm @/missing @/made", "rm -r @/dir/.", "rm -r @/dirlink @/newer @/other",
		} {
			const run = `%s 2>../said && echo ok || echo failed; shape %s`
			want := p.shell(fmt.Sprintf(run, side(line, "", p.local), "."))
			got := p.shell(fmt.Sprintf(run, side(line, "dfs ", p.inDfs), `"$M"`))
			if !assert.Equal(p, want, got, "%s: %s", line, p.shell("cat ../said")) {
				return
			}
		}
	})
}

package files_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dfs/dfs/tools/term"
)

type record struct {
	term.Path
	Type, Mode, Limit  string
	Size, Bytes, Files int
	FreeBytes          int `json:"free_bytes"`
}

func (p place) records(script string) (list []record) {
	p.Helper()
	require.NoError(p, json.Unmarshal([]byte(p.shell(script)), &list))
	return list
}

func TestReports(t *testing.T) {
	t.Parallel()
	s := start(t)
	s.check("hostile names", func(p place) {
		const name = "\x1b]0;title\a\xff\u009b\n"
		p.shell(`echo text > "$M"/$'\e]0;title\a\xff\xc2\x9b\n'; ln -s $'\e[2J' "$M/link"`)
		for _, command := range []string{"ls $D", "stat $D/*", "du -a $D", "checksum $D/*", "locate $D/*", "df $D/*"} {
			found := p.records(`names=("$M"/*); set -- "$D/${names[0]##*/}"; dfs ` + strings.ReplaceAll(command, "$D/*", `"$1"`) + " --json")
			require.Equal(p, p.inDfs+"/"+name, found[0].String(), command)
		}
		screen := p.shell(`
			names=("$M"/*); export N=$D/${names[0]##*/}
			SHELL=/bin/bash script -qec 'dfs ls $D; dfs ls -l $D; dfs ls --json $D; dfs stat "$N" $D/link; dfs du -a $D; dfs df "$N"; dfs checksum "$N"
				dfs locate "$N" "$N"; dfs tail -v "$N"; dfs cp -v "$N" "$N"2; dfs mv -v "$N"2 "$N"3; dfs chmod -v 600 "$N"; dfs rm -v "$N" "$N"4; true' /dev/null < /dev/null`)
		require.Contains(p, screen, `\x1b]0;title\a\xff\u009b\n  link`)
		for line := range strings.SplitSeq(strings.ReplaceAll(screen, "\t", " "), "\r\n") {
			require.Equal(p, term.Clean(line), line)
		}
		require.Empty(p, p.records(`mkdir "$M/empty"; dfs ls --json $D/empty`))
	})
	s.script("tail follows", `
		echo 1 > "$M/log"; dfs tail -f -s 0.02 $D/log > by-file 2>/dev/null & first=$!; dfs tail -F -s 20ms $D/log > by-name 2>/dev/null & second=$!
		trap 'kill $first $second; wait' EXIT
		has() { [[ $(xargs < $1) == "$2" ]]; }
		await has by-file 1; await has by-name 1
		exec 3>> "$M/log"; echo 22 >&3; await has by-file '1 22'; await has by-name '1 22'
		echo 3 > "$M/log"; await has by-file '1 22 3'; await has by-name '1 22 3'
		mv "$M/log" "$M/log.1"; echo 4 >&3; echo 5 > "$M/log"
		await has by-file '1 22 3 4'; await has by-name '1 22 3 4 5'`)
	s.check("quotas", func(p place) {
		p.shell(`mkdir -p "$M/team/sub"; head -c 1000 /dev/zero > "$M/team/sub/a"; ln "$M/team/sub/a" "$M/team/b"`)
		walked := p.records(`dfs du -s --json $D/team`)
		require.Equal(p, []record{{Path: term.NewPath(p.inDfs + "/team"), Bytes: 1000, Files: 3}}, walked)
		p.shell(`dfs quota set $D/team --bytes 1M`)
		require.Equal(p, walked, p.records(`dfs du -s --json $D/team`))
		require.Equal(p, 1000, p.records(`dfs du -sc --json $D/team/sub $D/team`)[2].Bytes)
		room := p.records(`dfs df --json $D/team/sub/a $D`)
		require.Equal(p, []any{"quota", 1<<20 - 1000, "cluster"}, []any{room[0].Limit, room[0].FreeBytes, room[1].Limit})
		p.shell(`
			dfs quota set $D/team --files 10
			same "$(dfs df -i $D/team/sub $D | xargs)" "Limit Inodes IUsed IFree IUse% Path quota 10 2 8 20% $D/team/sub cluster 0 0 0 0% $D"
			fails 'exclude each other' dfs df -i --json
			head -c 2M /dev/zero > large; fails "\"$D/team/large\": " dfs put large $D/team; [[ ! -e $M/team/large ]]`)
	})
	s.script("snapshots", `
		mkdir "$M/dir"; echo then > "$M/dir/file"; ln "$M/dir/file" "$M/dir/twin"; ln -s file "$M/dir/link"; before=$(shape "$M/dir")
		dfs snapshot create monday; echo now > "$M/dir/file"; old=/.snapshots/monday$D/dir
		same "$(dfs ls /.snapshots; dfs ls $old; dfs cat $old/link; dfs tail $old/file; dfs du -sb $old | cut -f2)" "$(printf '%s\n' monday file link twin then then $old)"
		dfs ls -la $old; dfs stat $old/file; dfs df $old; dfs locate $old/file
		dfs get -a $old back; dfs cp -a $old $D/again
		same "$(shape back)" "$before"; same "$(shape "$M/again")" "$before"
		dfs cp $old/file $D/dir/file; same "$(cat "$M/dir/file")" then
		fails 'read-only' dfs rm $old/file; fails 'read-only' dfs put back/file $old/new`)
	s.script("completion", `
		mkdir "$M/dir"; touch "$M/data" "$M/other" "$M/d"$'\e'
		offers() { dfs __complete "$@" 2>/dev/null | sort | xargs; }
		same "$(offers ls $D/d)" "$D/data $D/dir/ :6"
		same "$(offers put file $D/o)" "$D/other :4"
		same "$(offers put $D/o; offers get $D/data ./; offers chmod /)" $':0\n:0\n:4'`)
}

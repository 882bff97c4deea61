package files

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func TestModesMeanWhatChmodDoes(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, os.Mkdir(filepath.Join(dir, "dir"), 0o700))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "file"), nil, 0o600))
	const clause = `[ugoa]{0,2}([-+=]([rwxXst]{0,3}|[ugo])){1,2}`
	modes := rapid.OneOf(
		rapid.StringMatching(clause+`(,`+clause+`)?`), rapid.StringMatching(`[-+=0]?[0-7]{3,4}`), rapid.StringMatching(`[-+=,ugrx78]{0,4}`))
	umask := Umask()
	rapid.Check(t, func(t *rapid.T) {
		name, text := filepath.Join(dir, rapid.SampledFrom([]string{"dir", "file"}).Draw(t, "name")), modes.Draw(t, "mode")
		var before, after syscall.Stat_t
		require.NoError(t, syscall.Chmod(name, rapid.Uint32Range(0, allModeBits).Draw(t, "before")))
		require.NoError(t, syscall.Stat(name, &before))
		chmod := exec.Command("chmod", "--", text, name)
		chmod.Env = []string{"LC_ALL=C"}
		said, _ := chmod.CombinedOutput()
		require.NoError(t, syscall.Stat(name, &after))
		require.NoError(t, syscall.Chmod(name, 0o700))

		change, err := parseMode(text, umask)
		require.Equal(t, strings.Contains(string(said), "invalid mode"), err != nil, "%s", said)
		require.Equal(t, fmt.Sprintf("%o", after.Mode), fmt.Sprintf("%o", change.apply(before.Mode)))
	})
}

func TestShortSize(t *testing.T) {
	for bytes, want := range map[uint64]string{
		0: "0", 1023: "1023", 1024: "1.0K", 1025: "1.1K", 10<<10 - 1: "10K", 10<<10 + 1: "11K", 1<<20 - 1: "1.0M", 3 << 29: "1.5G", 1<<64 - 1: "16E",
	} {
		require.Equal(t, want, shortSize(bytes))
	}
}

func TestColumns(t *testing.T) {
	names := []string{"a", "bbbb", "cc", "d", "eeeee"}
	require.Equal(t, []string{"a  bbbb  cc  d  eeeee"}, columns(names, 80))
	require.Equal(t, []string{"a     cc  eeeee", "bbbb  d"}, columns(names, 16))
	require.Equal(t, names, columns(names, 4))
}

func TestLinesFromBothEnds(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var text string
		for _, length := range rapid.SliceOfN(rapid.SampledFrom([]int{0, 1, tailChunk - 2, tailChunk - 1, tailChunk}), 0, 5).Draw(t, "lengths") {
			text += "\n" + strings.Repeat("x", length)
		}
		lines, count := slices.Collect(strings.Lines(text)), rapid.IntRange(0, 7).Draw(t, "count")
		offset, err := lastLines(strings.NewReader(text), int64(len(text)), int64(count))
		require.NoError(t, err)
		require.EqualValues(t, len(strings.Join(lines[:max(0, len(lines)-count)], "")), offset)
		offset, err = afterLines(strings.NewReader(text), int64(count))
		require.NoError(t, err)
		require.EqualValues(t, len(strings.Join(lines[:min(len(lines), count)], "")), offset)
	})
}

package term

import (
	"encoding/json"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func TestEscape(t *testing.T) {
	for name, want := range map[string]string{
		"plain é 字": "plain é 字", "a\nb": `a\nb`, `a\nb`: `a\\nb`, "\x1b[2J": `\x1b[2J`, "\xff": `\xff`, "\u009b": `\u009b`, "\u202e": `\u202e`,
	} {
		require.Equal(t, want, Escape(name))
	}
}

func TestAnyNameIsSafeAndExact(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		name := string(rapid.SliceOf(rapid.Byte()).Draw(t, "bytes")) + rapid.String().Draw(t, "text")
		require.True(t, isPlain(Escape(name)))
		back, err := strconv.Unquote(`"` + strings.ReplaceAll(Escape(name), `"`, `\"`) + `"`)
		require.NoError(t, err)
		require.Equal(t, name, back)

		var line strings.Builder
		require.NoError(t, JSONLine(&line, NewPath(name)))
		require.True(t, isPlain(strings.TrimSuffix(line.String(), "\n")))
		var path Path
		require.NoError(t, json.Unmarshal([]byte(line.String()), &path))
		require.Equal(t, name, path.String())
	})
}

func TestTable(t *testing.T) {
	var out strings.Builder
	table := NewTable(&out, "NAME", "N")
	table.Row("a\tb\nc", "1")
	require.NoError(t, table.Flush())
	require.Equal(t, "NAME     N\na\\tb\\nc  1\n", out.String())
}

func TestSizes(t *testing.T) {
	for text, want := range map[string]int64{
		"0": 0, "010": 10, "4096": 4096, "64M": 64 << 20, "64m": 64 << 20, " 1.5 GiB\r\n": 3 << 29, "10gb": 1e10, "5B": 5, "9007199254740993": 1<<53 + 1,
	} {
		var flag SizeFlag
		require.NoError(t, flag.Set(text), text)
		require.EqualValues(t, want, flag, text)
		require.NoError(t, flag.Set(flag.String()))
		require.EqualValues(t, want, flag, text)
	}
	for _, text := range []string{"", "M", "-1", "1,5G", "1.2.3", "8E", "1 G 2", "1x"} {
		_, err := ParseSize(text)
		require.ErrorContains(t, err, strconv.Quote(text))
	}
}

func TestDurations(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"0": 0, "90s": 90 * time.Second, "1h30m": 90 * time.Minute, "1.5H": 90 * time.Minute, "7d": 7 * day, "2 weeks": 14 * day,
		"1d 5ms": day + 5*time.Millisecond,
	} {
		var flag DurationFlag
		require.NoError(t, flag.Set(text), text)
		require.EqualValues(t, want, flag, text)
		require.NoError(t, flag.Set(flag.String()))
		require.EqualValues(t, want, flag, text)
	}
	for _, text := range []string{"", "5", "-1s", "1 month", "300y"} {
		_, err := ParseDuration(text)
		require.ErrorContains(t, err, strconv.Quote(text))
	}
	require.Equal(t, "3d4h", Duration(76*time.Hour+5*time.Minute))
}

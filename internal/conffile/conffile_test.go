package conffile

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestFilesAsPeopleSaveThem(t *testing.T) {
	for _, text := range []string{
		"[quota set]\nlease-term=a b",
		"\ufeff[quota set]\r\nlease-term = a b\r\n",
		"[quota set]\rlease-term = a b\r",
		"# note\n; note\n\n  [ Quota   SET ]  # note\n\tLease_Term\t=\ta b  # it's \"so\n",
		"[quota set]\n--lease-term = \"a b\"\n",
		"[quota set]\nlease term\u00a0= 'a b' ; note\n[other]\nlease-term = c\n[quota set]\nlease-term =\n",
	} {
		file, err := Parse("f", text)
		require.NoError(t, err, "%q", text)
		found := file.Find("quota set", "lease-term")
		require.Len(t, found, 1, "%q", text)
		require.Equal(t, "a b", Unquote(found[0].Value), "%q", text)
	}
}

func TestValuesKeepTheirText(t *testing.T) {
	file, err := Parse("f", `dir = /Disk#1, "/a, b # c",memory=1GiB, # note`)
	require.NoError(t, err)
	require.Equal(t, []string{"/Disk#1", "/a, b # c", "memory=1GiB"}, Items(file.Find("", "dir")[0].Value))
}

func TestMistakesAreNamed(t *testing.T) {
	for text, want := range map[string]string{
		"\r\n\r\nmaster m1": "f, line 3: want",
		"[master":           "f, line 1: want",
		"[]":                "f, line 1: want",
		"= x":               "f, line 1: want",
		"\ndir = \"/a":      "f, line 2: a quote is not closed",
		"\xff\xfea\x00":     "UTF-16",
	} {
		_, err := Parse("f", text)
		require.ErrorContains(t, err, want, "%q", text)
	}
}

func TestANamedFileMustExistAndBeSmall(t *testing.T) {
	path := filepath.Join(t.TempDir(), "conf")
	t.Setenv(PathVariable, path)
	_, err := Load()
	require.ErrorIs(t, err, os.ErrNotExist)
	require.NoError(t, os.WriteFile(path, []byte(strings.Repeat("\n", maxSize+1)), 0o644))
	_, err = Load()
	require.ErrorContains(t, err, "too large")
}

package preset

import (
	"fmt"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/stretchr/testify/require"

	"github.com/dfs/dfs/internal/conffile"
)

type environment = map[string]string

// run returns the flags that are set once a command of a small program starts.
func run(args string, env environment, text string) (string, error) {
	var set []string
	report := func(cmd *cobra.Command, _ []string) {
		for _, flag := range flagsOf(cmd) {
			if flag.Changed {
				set = append(set, fmt.Sprint(flag.Name, "=", flag.Value))
			}
		}
	}
	root := &cobra.Command{Use: "dfs", SilenceErrors: true, SilenceUsage: true}
	root.PersistentPreRunE = func(cmd *cobra.Command, _ []string) error {
		file, err := conffile.Parse("f", text)
		if err != nil {
			return err
		}
		return Apply(cmd, func(name string) string { return env[name] }, file)
	}
	serve, stop := &cobra.Command{Use: "serve", Run: report}, &cobra.Command{Use: "stop", Run: report}
	for _, name := range []string{"key", "peers", "join"} {
		serve.Flags().String(name, "", "")
	}
	serve.Flags().StringArray("dir", []string{"default"}, "")
	serve.Flags().Bool("debug", false, "")
	serve.MarkFlagsMutuallyExclusive("peers", "join")
	stop.Flags().Duration("lease-term", 0, "")
	cobra.CheckErr(stop.MarkFlagRequired("lease-term"))
	root.AddCommand(serve)
	serve.AddCommand(stop)
	root.SetArgs(strings.Fields(args))
	err := root.Execute()
	return strings.Join(set, " "), err
}

func TestFlagsThenEnvironmentThenFile(t *testing.T) {
	const keys = "key = top\n[serve]\nkey = section"
	for _, c := range []struct {
		args       string
		env        environment
		file, want string
	}{
		{"serve", nil, "", ""},
		{"serve", nil, "key = top\nmaster = unused", "key=top"},
		{"serve", environment{"DFS_KEY_FILE": ""}, keys, "key=section"},
		{"serve", environment{"DFS_KEY_FILE": "shared"}, keys, "key=shared"},
		{"serve", environment{"DFS_KEY_FILE": "shared", "DFS_SERVE_KEY": "own"}, keys, "key=own"},
		{"serve --key flag", environment{"DFS_SERVE_KEY": "own"}, keys, "key=flag"},
		{"serve", nil, "debug = Yes", "debug=true"},
		{"serve --debug=false", nil, "debug = on", "debug=false"},
		{"serve", nil, "[serve]\ndir = /a, /b\ndir = /c", "dir=[/a,/b,/c]"},
		{"serve", environment{"DFS_SERVE_DIR": "/x,/y"}, "[serve]\ndir = /a", "dir=[/x,/y]"},
		{"serve --dir /x", nil, "[serve]\ndir = /a", "dir=[/x]"},
		{"serve --join a", nil, "[serve]\npeers = a,b", "join=a"},
		{"serve stop", nil, keys + "\n[serve stop]\nlease-term = 1m", "lease-term=1m0s"},
		{"serve stop", environment{"DFS_SERVE_STOP_LEASE_TERM": "2s"}, "", "lease-term=2s"},
	} {
		got, err := run(c.args, c.env, c.file)
		require.NoError(t, err, "%+v", c)
		require.Equal(t, c.want, got, "%+v", c)
	}
}

func TestMistakesAreNamed(t *testing.T) {
	for text, want := range map[string]string{
		"\ndir = /a":                         `f, line 2: unknown setting "dir"; only debug, key, log-format, master`,
		"[serve]\n\ndri = /a":                `f, line 3: unknown setting "dri"; [serve] takes debug, dir, join, key, peers`,
		"[serve]\nhelp = yes":                `unknown setting "help"`,
		"[serve stop]\nkey =":                `f, line 2: unknown setting "key"`,
		"\n[server]":                         `f, line 2: unknown section "server"`,
		"[serve go]":                         `f, line 1: unknown section "serve go"`,
		"[serve]\nkey = a\n[serve]\nKey = b": `f, line 4: "key" is set already, on line 2`,
		"debug = maybe":                      `f, line 1: debug: want yes or no, not "maybe"`,
		"[serve]\npeers = a,b\njoin = a":     `[join peers] were all set`,
		"[serve]\n\x1b[2Jdir = /a":           `"\x1b[2jdir"`,
	} {
		_, err := run("serve", nil, text)
		require.ErrorContains(t, err, want)
	}
	_, err := run("serve stop", environment{"DFS_SERVE_STOP_LEASE_TERM": "soon"}, "")
	require.ErrorContains(t, err, `$DFS_SERVE_STOP_LEASE_TERM: bad value "soon"`)
}

package main

import (
	"os"
	"os/signal"
	"syscall"

	"github.com/sirupsen/logrus"
	"github.com/spf13/cobra"

	"github.com/dfs/dfs/internal/conffile"
	"github.com/dfs/dfs/internal/defaults"
	"github.com/dfs/dfs/internal/trust"
	"github.com/dfs/dfs/tools/logging"
	"github.com/dfs/dfs/tools/preset"
)

// prepare runs before every command, and completes its flags from the environment and the settings file.
func prepare(cmd *cobra.Command, _ []string) error {
	logging.Configure(logging.Format{}, false)
	if !preset.Takes(cmd) { // Help and keygen work even if the file is wrong.
		return nil
	}
	file, err := conffile.Load()
	if err != nil {
		return err
	}
	return preset.Apply(cmd, os.Getenv, file)
}

// settings are the flags that several commands share.
type settings struct {
	keyFile    string
	masterList string
	http       string
	logFormat  logging.Format
	debug      bool
}

func (s *settings) addKeyFlag(cmd *cobra.Command) {
	cmd.Flags().StringVar(&s.keyFile, "key", "", "`FILE` with the cluster key (default $DFS_KEY_FILE, then the settings file, then "+defaults.KeyFile+")")
}

func (s *settings) addMasterFlag(cmd *cobra.Command) {
	cmd.Flags().StringVar(&s.masterList, "master", "", "the masters, as `HOST[:PORT],...` (default $DFS_MASTER, then the settings file, then "+defaults.MastersFile+")")
}

func (s *settings) addDaemonFlags(cmd *cobra.Command) {
	cmd.Flags().StringVar(&s.http, "http", "", "serve metrics and health checks, and on a master the console, on `HOST:PORT`")
	cmd.Flags().BoolVar(&s.debug, "debug", false, "log details")
	cmd.Flags().Var(&s.logFormat, "log-format", "write the log in `FORMAT`: text or json")
	cmd.PreRun = func(*cobra.Command, []string) {
		signal.Ignore(syscall.SIGPIPE) // A daemon outlives whoever reads its output.
		logging.Configure(s.logFormat, s.debug)
	}
}

func (s *settings) key() (*trust.Key, error) { return defaults.Key(s.keyFile) }

func (s *settings) masters() ([]string, error) { return defaults.Masters(s.masterList) }

func (*settings) logger() *logrus.Logger { return logrus.StandardLogger() }

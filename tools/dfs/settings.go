package main

import (
	"os/signal"
	"syscall"

	"github.com/sirupsen/logrus"
	"github.com/spf13/cobra"

	"github.com/dfs/dfs/internal/defaults"
	"github.com/dfs/dfs/internal/trust"
)

// settings are the flags that several commands share.
type settings struct {
	keyFile    string
	masterList string
	http       string
	debug      bool
}

func (s *settings) addKeyFlag(cmd *cobra.Command) {
	cmd.Flags().StringVar(&s.keyFile, "key", "", "`FILE` with the cluster key (default $DFS_KEY_FILE, then "+defaults.KeyFile+")")
}

func (s *settings) addMasterFlag(cmd *cobra.Command) {
	cmd.Flags().StringVar(&s.masterList, "master", "", "the masters, as `HOST[:PORT],...` (default $DFS_MASTER, then those in "+defaults.MastersFile+")")
}

func (s *settings) addDaemonFlags(cmd *cobra.Command) {
	cmd.Flags().StringVar(&s.http, "http", "", "serve /healthz and /metrics, and /debug/pprof/ to loopback callers, on `HOST:PORT`")
	cmd.Flags().BoolVar(&s.debug, "debug", false, "log details")
	// A daemon outlives whoever reads its output.
	cmd.PreRun = func(*cobra.Command, []string) { signal.Ignore(syscall.SIGPIPE) }
}

func (s *settings) key() (*trust.Key, error) { return defaults.Key(s.keyFile) }

func (s *settings) masters() ([]string, error) { return defaults.Masters(s.masterList) }

func (s *settings) logger() *logrus.Logger {
	log := logrus.New()
	log.SetFormatter(&logrus.TextFormatter{FullTimestamp: true, TimestampFormat: "2006-01-02T15:04:05.000Z07:00"})
	if s.debug {
		log.SetLevel(logrus.DebugLevel)
	}
	return log
}

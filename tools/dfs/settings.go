package main

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"github.com/sirupsen/logrus"
	"github.com/spf13/cobra"

	"github.com/dfs/dfs/internal/masters"
	"github.com/dfs/dfs/internal/trust"
)

const (
	defaultKeyFile     = "/etc/dfs/key"
	defaultMastersFile = "/etc/dfs/masters"
)

// settings are the flags that several commands share.
type settings struct {
	keyFile    string
	masterList string
	http       string
	debug      bool
}

func (s *settings) addKeyFlag(cmd *cobra.Command) {
	cmd.Flags().StringVar(&s.keyFile, "key", "", "`FILE` with the cluster key (default $DFS_KEY_FILE, then "+defaultKeyFile+")")
}

func (s *settings) addMasterFlag(cmd *cobra.Command) {
	cmd.Flags().StringVar(&s.masterList, "master", "", "the masters, as `HOST[:PORT],...` (default $DFS_MASTER, then those in "+defaultMastersFile+")")
}

func (s *settings) addDaemonFlags(cmd *cobra.Command) {
	cmd.Flags().StringVar(&s.http, "http", "", "serve /healthz, and /debug/pprof/ to loopback callers, on `HOST:PORT`")
	cmd.Flags().BoolVar(&s.debug, "debug", false, "log details")
}

func (s *settings) key() (*trust.Key, error) {
	given := cmp.Or(s.keyFile, os.Getenv("DFS_KEY_FILE"))
	key, err := trust.LoadKey(cmp.Or(given, defaultKeyFile))
	if given == "" && errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("no cluster key: pass --key FILE (or -o key=FILE to mount), set DFS_KEY_FILE or put it in %s; `dfs keygen FILE` makes one", defaultKeyFile)
	}
	return key, err
}

func (s *settings) masters() ([]string, error) {
	if given := cmp.Or(s.masterList, os.Getenv("DFS_MASTER")); given != "" {
		return masters.Parse(given)
	}
	text, err := os.ReadFile(defaultMastersFile)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("no master address: pass --master HOST[:PORT], set DFS_MASTER or list the masters in %s", defaultMastersFile)
	} else if err != nil {
		return nil, err
	}
	addrs, err := masters.Parse(strings.Join(strings.Fields(strings.ReplaceAll(string(text), ",", " ")), ","))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", defaultMastersFile, err)
	}
	return addrs, nil
}

func (s *settings) logger() *logrus.Logger {
	log := logrus.New()
	log.SetFormatter(&logrus.TextFormatter{FullTimestamp: true, TimestampFormat: "2006-01-02T15:04:05.000Z07:00"})
	if s.debug {
		log.SetLevel(logrus.DebugLevel)
	}
	return log
}

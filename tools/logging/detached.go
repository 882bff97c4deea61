package logging

import (
	"log/syslog"
	"os"
	"path/filepath"

	"github.com/sirupsen/logrus"
	sysloghook "github.com/sirupsen/logrus/hooks/syslog"
)

// ToSyslog copies the log to the system's, under a tag, if the host has one.
func ToSyslog(tag string) {
	if hook, err := sysloghook.NewSyslogHook("", "", syslog.LOG_DAEMON, tag); err == nil {
		logrus.AddHook(hook)
	}
}

// OpenFile opens a log for appending.
func OpenFile(path string) (*os.File, error) {
	return os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
}

// OpenSubstitute opens TAG.log for a daemon on a host without a system log, such as a container:
// in /var/log for root, and in ~/.local/state for others. It returns nil if there is a system log.
func OpenSubstitute(tag string) (*os.File, error) {
	if system, err := syslog.New(syslog.LOG_DAEMON, tag); err == nil {
		return nil, system.Close()
	}
	dir, err := substituteDir()
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return nil, err
	}
	return OpenFile(filepath.Join(dir, tag+".log"))
}

func substituteDir() (string, error) {
	if os.Geteuid() == 0 {
		return "/var/log", nil
	}
	if dir := os.Getenv("XDG_STATE_HOME"); dir != "" {
		return dir, nil
	}
	home, err := os.UserHomeDir()
	return filepath.Join(home, ".local", "state"), err
}

package logging

import (
	"io"
	"log/syslog"
	"os"
	"path/filepath"

	"github.com/sirupsen/logrus"
	sysloghook "github.com/sirupsen/logrus/hooks/syslog"
)

// ToSyslog sends the log to the system's instead, under a tag, if the host has one.
func ToSyslog(tag string) {
	if hook, err := sysloghook.NewSyslogHook("", "", syslog.LOG_DAEMON, tag); err == nil {
		logrus.AddHook(hook)
		logrus.SetOutput(io.Discard)
	}
}

// OpenFile opens a log for appending.
func OpenFile(path string) (*os.File, error) {
	return os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
}

// HasSyslog is false on hosts such as containers.
func HasSyslog() bool {
	system, err := syslog.New(syslog.LOG_DAEMON, "")
	return err == nil && system.Close() == nil
}

// OpenSubstitute opens TAG.log as a daemon's standard error: in /var/log for root, and in
// ~/.local/state for others. It gets the trace of a crash, and the log if there is no syslog.
func OpenSubstitute(tag string) (*os.File, error) {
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

// Package logging sets up the one log of a process, which is logrus's standard logger.
package logging

import (
	"errors"
	"log"
	"strings"

	"github.com/sirupsen/logrus"
	"google.golang.org/grpc/grpclog"
)

const timeLayout = "2006-01-02T15:04:05.000Z07:00"

// Format is how entries are written. It is the value of a flag, and text unless set.
type Format struct{ JSON bool }

func (f *Format) String() string {
	if f.JSON {
		return "json"
	}
	return "text"
}

// Set takes "text" or "json".
func (f *Format) Set(name string) error {
	f.JSON = strings.EqualFold(name, "json")
	if !strings.EqualFold(name, f.String()) {
		return errors.New("want text or json")
	}
	return nil
}

// Type names the value in help.
func (*Format) Type() string { return "format" }

// Configure sets the form and detail of the log, and sends it what libraries would
// print by themselves. It must be called before gRPC is used.
func Configure(format Format, debug bool) {
	// With colours, logrus would pass control characters to the terminal.
	logrus.SetFormatter(&logrus.TextFormatter{DisableColors: true, TimestampFormat: timeLayout})
	if format.JSON {
		logrus.SetFormatter(&logrus.JSONFormatter{TimestampFormat: timeLayout})
	}
	logrus.SetLevel(logrus.InfoLevel)
	if debug {
		logrus.SetLevel(logrus.DebugLevel)
	}
	grpclog.SetLoggerV2(grpcLog{logrus.WithField("library", "grpc")})
	log.SetFlags(0)
	log.SetOutput(warnings{})
}

// IsJSON says whether whoever reads standard error expects nothing but JSON.
func IsJSON() bool {
	_, ok := logrus.StandardLogger().Formatter.(*logrus.JSONFormatter)
	return ok
}

// warnings receives the lines of package log, where net/http complains.
type warnings struct{}

func (warnings) Write(line []byte) (int, error) {
	logrus.Warn(strings.TrimSpace(string(line)))
	return len(line), nil
}

// grpcLog demotes gRPC's account of each connection attempt. Its callers report the outages that matter.
type grpcLog struct{ *logrus.Entry }

func (l grpcLog) Info(args ...any)                    { l.Debug(args...) }
func (l grpcLog) Infoln(args ...any)                  { l.Debugln(args...) }
func (l grpcLog) Infof(format string, args ...any)    { l.Debugf(format, args...) }
func (l grpcLog) Warning(args ...any)                 { l.Debug(args...) }
func (l grpcLog) Warningln(args ...any)               { l.Debugln(args...) }
func (l grpcLog) Warningf(format string, args ...any) { l.Debugf(format, args...) }
func (grpcLog) V(verbosity int) bool                  { return verbosity <= 0 }

package logging

import (
	"bytes"
	"encoding/json"
	"log"
	"testing"

	"github.com/sirupsen/logrus"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/grpclog"
)

func capture(t *testing.T, name string, debug bool) *bytes.Buffer {
	var format Format
	require.NoError(t, format.Set(name))
	Configure(format, debug)
	var out bytes.Buffer
	logrus.SetOutput(&out)
	return &out
}

func TestLibrariesLogInOurFormat(t *testing.T) {
	for level, complain := range map[string]func(...any){"warning": log.Print, "error": grpclog.Error, "debug": grpclog.Warning} {
		out := capture(t, "JSON", true)
		complain("a\nb")
		var entry struct{ Level, Msg string }
		require.NoError(t, json.Unmarshal(out.Bytes(), &entry))
		require.Equal(t, []string{level, "a\nb"}, []string{entry.Level, entry.Msg})
	}
}

func TestTextIsQuietAndEscaped(t *testing.T) {
	out := capture(t, "text", false)
	grpclog.Component("core").Info("connecting")
	grpclog.Component("core").Warning("refused")
	require.Empty(t, out.String())
	logrus.Warn("a\x1b[2J\nb")
	require.Contains(t, out.String(), `msg="a\x1b[2J\nb"`)
}

func TestUnknownFormatIsRefused(t *testing.T) {
	require.ErrorContains(t, new(Format).Set("xml"), "want text or json")
}

package term

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"unicode/utf16"
	"unicode/utf8"
)

// Path is embedded in a report to give it a "path". JSON has only Unicode, so a path
// that is not UTF-8 also gets a "path_base64" with the exact bytes.
type Path struct {
	Text  string `json:"path"`
	Exact []byte `json:"path_base64,omitempty"`
}

// NewPath fills in a Path.
func NewPath(path string) Path { return Path{path, ExactBytes(path)} }

// String returns the exact path.
func (p Path) String() string {
	if p.Exact != nil {
		return string(p.Exact)
	}
	return p.Text
}

// ExactBytes returns the bytes of text that a JSON string cannot hold, or else nil.
func ExactBytes(text string) []byte {
	if utf8.ValidString(text) {
		return nil
	}
	return []byte(text)
}

// JSON prints a report, indented.
func JSON(out io.Writer, report any) error { return encode(out, report, "  ") }

// JSONLine prints a report on one line, for output that has no bound.
func JSONLine(out io.Writer, report any) error { return encode(out, report, "") }

func encode(out io.Writer, report any, indent string) error {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetIndent("", indent)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(report); err != nil {
		return err
	}
	// The encoder leaves DEL and the controls above it raw.
	safe := make([]byte, 0, text.Len())
	for _, r := range text.String() {
		if r < 0x7f || strconv.IsGraphic(r) {
			safe = utf8.AppendRune(safe, r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			safe = fmt.Appendf(safe, `\u%04x`, unit)
		}
	}
	_, err := out.Write(safe)
	return err
}

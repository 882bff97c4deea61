// Package options parses the source and the -o list of a mount.
package options

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"golang.org/x/sys/unix"
)

const (
	defaultConnectTimeout = 30 * time.Second
	minMemory             = 16 << 20
)

var errUnknown = errors.New("unknown option")

// Options are the settings of one mount.
type Options struct {
	Flags          uintptr // MS_ flags of mount(2).
	AllowOther     bool
	Remount        bool
	NoShortCircuit bool
	KeyFile        string
	LogFile        string
	Memory         int64 // Zero is the client's default.
	ConnectTimeout time.Duration
}

// Default returns the settings without any option. Root's mounts are open to all users.
func Default(uid int) Options {
	return Options{AllowOther: uid == 0, ConnectTimeout: defaultConnectTimeout}
}

const atimeModes = unix.MS_NOATIME | unix.MS_RELATIME | unix.MS_STRICTATIME

// flagOptions are the generic options of mount(8).
var flagOptions = map[string]struct{ set, clear uintptr }{
	"ro": {set: unix.MS_RDONLY}, "rw": {clear: unix.MS_RDONLY},
	"nosuid": {set: unix.MS_NOSUID}, "suid": {clear: unix.MS_NOSUID},
	"nodev": {set: unix.MS_NODEV}, "dev": {clear: unix.MS_NODEV},
	"noexec": {set: unix.MS_NOEXEC}, "exec": {clear: unix.MS_NOEXEC},
	"sync": {set: unix.MS_SYNCHRONOUS}, "async": {clear: unix.MS_SYNCHRONOUS},
	"nodiratime": {set: unix.MS_NODIRATIME}, "diratime": {clear: unix.MS_NODIRATIME},
	"lazytime": {set: unix.MS_LAZYTIME}, "nolazytime": {clear: unix.MS_LAZYTIME},
	"nosymfollow": {set: unix.MS_NOSYMFOLLOW}, "symfollow": {clear: unix.MS_NOSYMFOLLOW},
	"noatime": {unix.MS_NOATIME, atimeModes}, "atime": {clear: unix.MS_NOATIME},
	"relatime": {unix.MS_RELATIME, atimeModes}, "norelatime": {clear: unix.MS_RELATIME},
	"strictatime": {unix.MS_STRICTATIME, atimeModes}, "nostrictatime": {clear: unix.MS_STRICTATIME},
	"dirsync": {set: unix.MS_DIRSYNC},
}

// foreignOptions are meant for mount(8) or init, or come back from /proc/mounts in a remount.
var foreignOptions = []string{
	"", "defaults", "auto", "noauto", "nofail", "_netdev", "comment", "user", "users", "nouser", "owner", "group",
	"silent", "loud", "iversion", "noiversion", "nomand", "default_permissions", "user_id", "group_id",
}

// Apply changes o by a comma-separated list, in which later options win.
// With sloppy, unknown ones are skipped.
func (o *Options) Apply(list string, sloppy bool) error {
	for _, option := range split(list) {
		if err := o.set(option); err != nil && (err != errUnknown || !sloppy) {
			return fmt.Errorf("mount option %q: %w", option, err)
		}
	}
	return nil
}

// split keeps commas inside double quotes, as mount(8) does.
func split(list string) []string {
	quoted := false
	items := strings.FieldsFunc(list, func(r rune) bool {
		quoted = quoted != (r == '"')
		return r == ',' && !quoted
	})
	for i, item := range items {
		items[i] = strings.ReplaceAll(item, `"`, "")
	}
	return items
}

func (o *Options) set(option string) (err error) {
	if flag, ok := flagOptions[option]; ok {
		o.Flags = o.Flags&^flag.clear | flag.set
		return nil
	}
	name, value, _ := strings.Cut(option, "=")
	switch {
	case option == "allow_other", option == "noallow_other":
		o.AllowOther = option == "allow_other"
	case option == "shortcircuit", option == "noshortcircuit":
		o.NoShortCircuit = option == "noshortcircuit"
	case option == "remount":
		o.Remount = true
	case name == "key":
		o.KeyFile, err = parseFile(value)
	case name == "log":
		o.LogFile, err = parseFile(value)
	case name == "memory":
		o.Memory, err = parseMemory(value)
	case name == "connect_timeout":
		o.ConnectTimeout, err = parseTimeout(value)
	case !slices.Contains(foreignOptions, name) && !strings.HasPrefix(strings.ToLower(name), "x-"):
		err = errUnknown
	}
	return err
}

func parseFile(text string) (string, error) {
	if text == "" {
		return "", errors.New("want the name of a file")
	}
	return text, nil
}

func parseMemory(text string) (int64, error) {
	size, err := humanize.ParseBytes(text)
	if err != nil || size < minMemory || size > math.MaxInt64 {
		return 0, fmt.Errorf("want a size such as 512MiB, of at least %s", humanize.IBytes(minMemory))
	}
	return int64(size), nil
}

// parseTimeout takes a bare number as seconds, like other filesystems' options.
func parseTimeout(text string) (time.Duration, error) {
	if strings.Trim(text, "0123456789") == "" {
		text += "s"
	}
	timeout, err := time.ParseDuration(text)
	if err != nil || timeout <= 0 {
		return 0, errors.New("want a time such as 30s or 5m")
	}
	return timeout, nil
}

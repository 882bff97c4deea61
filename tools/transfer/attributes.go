package transfer

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/dfs/dfs/client"
	"github.com/dfs/dfs/internal/posix"
	"github.com/dfs/dfs/tools/tree"
)

const (
	setID      = syscall.S_ISUID | syscall.S_ISGID
	ownerAll   = 0o700
	capability = "security.capability"
)

func keepError(what string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("cannot keep its %s: %w", what, tree.Cause(err))
}

// preserve gives a copy all attributes of its source. It changes only those that differ.
func preserve(to, from attributes, want *info) error {
	have, err := to.info()
	if err != nil {
		return err
	}
	err = keepAccess(to, from, &have, want, func(string) bool { return true })
	if have.Mtime != want.Mtime {
		err = cmp.Or(err, keepError("times", to.Chtimes(time.Unix(0, want.Atime), time.Unix(0, want.Mtime))))
	}
	return err
}

// inherit gives a file the attributes of the one that it replaces, as if that had been overwritten.
func inherit(to staged, old attributes, was *info) error {
	have, err := to.info()
	if err != nil {
		return err
	}
	want := *was
	want.Mode &^= setID
	return keepAccess(to, old, &have, &want, func(xattr string) bool { return xattr != capability })
}

// keepAccess sets the owner first, since that clears set-id bits and capabilities, and the
// mode last, since it may forbid setting extended attributes.
func keepAccess(to, from attributes, have, want *info, wanted func(xattr string) bool) error {
	mode, owned := want.Mode, have.UID == want.UID && have.GID == want.GID
	var ownerErr error
	if !owned {
		// Like cp, settle for what this user may do.
		if ownerErr = to.Chown(int(want.UID), int(want.GID)); errors.Is(ownerErr, syscall.EPERM) || errors.Is(ownerErr, syscall.EINVAL) {
			_ = to.Chown(-1, int(want.GID))
			mode, ownerErr = mode&^setID, nil
		} else if ownerErr != nil {
			mode &^= setID
		}
	}
	if want.isSymlink() {
		return keepError("owner", ownerErr)
	}
	changed, xattrErr := copyXattrs(to, from, wanted)
	var modeErr error
	if have.Mode != mode || changed || !owned && mode&setID != 0 {
		modeErr = to.Chmod(client.FileMode(mode))
	}
	return cmp.Or(keepError("owner", ownerErr), xattrErr, keepError("mode", modeErr))
}

func takeAway(f attributes, bits uint32) error {
	have, err := f.info()
	if err != nil {
		return err
	}
	return f.Chmod(client.FileMode(have.Mode &^ bits))
}

func isACL(xattr string) bool { return xattr == posix.AccessACL || xattr == posix.DefaultACL }

func copyXattrs(to, from attributes, wanted func(string) bool) (changed bool, first error) {
	names, err := from.ListXattrs()
	present, presentErr := to.ListXattrs()
	if err = cmp.Or(err, presentErr); err != nil {
		return false, keepError("extended attributes", err)
	}
	for _, name := range present {
		if isACL(name) && !slices.Contains(names, name) { // inherited from the directory
			changed, first = true, cmp.Or(first, keepError("ACL", to.RemoveXattr(name)))
		}
	}
	// An access ACL sets the mode, so it comes after the others.
	slices.SortStableFunc(names, func(a, b string) int { return strings.Compare(b, a) })
	for _, name := range names {
		if !wanted(name) {
			continue
		}
		value, err := from.GetXattr(name)
		if old, oldErr := to.GetXattr(name); err == nil && (oldErr != nil || !bytes.Equal(old, value)) {
			changed, err = true, to.SetXattr(name, value)
		}
		// The other kinds belong to the machine, or to root.
		refused := errors.Is(err, fs.ErrPermission) || errors.Is(err, unix.EOPNOTSUPP)
		if !refused || isACL(name) || strings.HasPrefix(name, "user.") {
			first = cmp.Or(first, keepError(fmt.Sprintf("attribute %q", name), err))
		}
	}
	return changed, first
}

// preserveByName is preserve for files that are not open.
func (c *copier) preserveByName(j *job) error {
	if !c.Preserve {
		return nil
	}
	from, err := c.from.open(j.From, j.flag(unix.O_PATH))
	if err != nil {
		return ofSource(err)
	}
	defer from.Close()
	return c.withTarget(j.To, func(to file) error { return preserve(to, from, &j.source) })
}

// withTarget opens a name for its attributes.
func (c *copier) withTarget(name string, use func(file) error) error {
	f, err := c.to.open(name, unix.O_PATH|unix.O_NOFOLLOW)
	if err != nil {
		return err
	}
	defer f.Close()
	return use(f)
}

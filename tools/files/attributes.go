package files

import (
	"cmp"
	"fmt"
	"io/fs"
	"math"
	"os/user"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/dfs/dfs/client"
	"github.com/dfs/dfs/tools/term"
	"github.com/dfs/dfs/tools/tree"
)

// changer changes an attribute of files, and of all below them. It works on open
// files, so a name that turns into a symbolic link meanwhile leads it nowhere else.
type changer struct {
	*Shell
	recursive bool
	change    func(f *client.File, attr *client.Attr) error
	walker    *tree.Walker
}

func (c changer) run(names []string, follow bool) {
	c.walker = tree.NewWalker(tree.DefaultJobs)
	defer c.walker.Close()
	flag := unix.O_NOFOLLOW
	if follow {
		flag = 0
	}
	c.each(names, func(name string) error { return c.visit(operand{c.Shell}, name, flag, true) })
}

// visit starts with a directory itself, which may only then be readable.
func (c changer) visit(in parent, name string, flag int, mayDescend bool) error {
	f, err := in.OpenEntry(name, unix.O_PATH|flag)
	if err != nil {
		return err
	}
	defer f.Close()
	attr, err := attrOf(f.Stat())
	if err != nil {
		return err
	}
	if c.fail(f.Name(), c.change(f, attr)); !c.recursive || !mayDescend || !attr.IsDir() {
		return nil
	}
	return c.walker.Each(c.ctx, f, func(entry fs.DirEntry) {
		if err := c.visit(f, entry.Name(), unix.O_NOFOLLOW, entry.IsDir()); !tree.Missing(err) {
			c.fail(tree.Join(f.Name(), entry.Name()), err)
		}
	})
}

// Chmod changes modes. Its first operand is the mode.
type Chmod struct{ Recursive, Verbose bool }

// Run implements Command.
func (c *Chmod) Run(s *Shell, operands []string) error {
	mode, err := parseMode(operands[0], Umask())
	if err != nil {
		return err
	}
	changer{Shell: s, recursive: c.Recursive, change: func(f *client.File, attr *client.Attr) error {
		if attr.Type() == syscall.S_IFLNK {
			return nil
		}
		bits := mode.apply(attr.Mode)
		err := f.Chmod(client.FileMode(bits))
		s.tell(c.Verbose && err == nil, "mode of %q is %04o", f.Name(), bits&allModeBits)
		return err
	}}.run(operands[1:], true)
	return nil
}

// Chown changes owners and groups. Its first operand names them.
type Chown struct{ Recursive, NoDereference, Verbose bool }

// Run implements Command.
func (c *Chown) Run(s *Shell, operands []string) error {
	uid, gid, err := parseOwner(operands[0])
	if err != nil {
		return err
	}
	changer{Shell: s, recursive: c.Recursive, change: func(f *client.File, _ *client.Attr) error {
		err := f.Chown(uid, gid)
		s.tell(c.Verbose && err == nil, "owner of %q is %s", f.Name(), term.Clean(operands[0]))
		return err
	}}.run(operands[1:], !c.NoDereference && !c.Recursive)
	return nil
}

// parseOwner reads OWNER, OWNER:GROUP, :GROUP, or OWNER: for the login group. -1 means no change.
func parseOwner(text string) (uid, gid int, err error) {
	userName, groupName, colon := strings.Cut(strings.TrimSpace(text), ":")
	if userName == "" && groupName == "" {
		return 0, 0, fmt.Errorf("want OWNER, OWNER:GROUP or :GROUP, not %q", text)
	}
	userID, groupID := userName, groupName
	if account, err := user.Lookup(userName); err == nil {
		if userID = account.Uid; colon && groupName == "" {
			groupID = account.Gid
		}
	}
	if group, err := user.LookupGroup(groupName); err == nil {
		groupID = group.Gid
	}
	uid, userErr := parseID("user", userID)
	gid, groupErr := parseID("group", groupID)
	if colon && groupID == "" {
		groupErr = fmt.Errorf("the user %q has no login group on this machine", userName)
	}
	return uid, gid, cmp.Or(userErr, groupErr)
}

func parseID(what, text string) (int, error) {
	if text == "" {
		return -1, nil
	}
	id, err := strconv.ParseUint(text, 10, 32)
	if err != nil || id == math.MaxUint32 {
		return 0, fmt.Errorf("this machine has no %s %q", what, text)
	}
	return int(id), nil
}

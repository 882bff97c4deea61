package session

import (
	"errors"
	"syscall"
)

// refusal is why the master does not honour the client's credential.
type refusal string

func (r refusal) Error() string { return string(r) }
func (refusal) Unwrap() error   { return syscall.EACCES }

// isFinal reports whether no master will have the session back.
func isFinal(err error) bool { return errors.Is(err, ErrEvicted) || errors.As(err, new(refusal)) }

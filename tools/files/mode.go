package files

import (
	"fmt"
	"strconv"
	"strings"
	"syscall"
)

const (
	allModeBits = 0o7777
	setIDBits   = syscall.S_ISUID | syscall.S_ISGID
	anyExecute  = 0o111
)

// Umask returns the process's. Reading it means setting it, so nothing else may be creating files.
func Umask() uint32 {
	umask := syscall.Umask(0o077)
	syscall.Umask(umask)
	return uint32(umask)
}

// modeChange is a MODE of chmod(1).
type modeChange []modeStep

// modeStep is one operator with its letters, such as the "+rx" of "go+rx-w".
type modeStep struct {
	operator byte
	// scope is the bits that "=" clears, and mask those that may be set or removed.
	scope, mask uint32
	letters     string
	// bits stands for the letters in a number.
	bits uint32
	// named is the set-id bits that a directory loses to "=". It keeps the others.
	named uint32
}

func parseMode(text string, umask uint32) (change modeChange, err error) {
	invalid := fmt.Errorf("want a mode such as 644, u+x or go-w,a+rX, not %q", text)
	if bits, err := strconv.ParseUint(text, 8, 12); err == nil {
		step := modeStep{operator: '=', scope: allModeBits, mask: allModeBits, bits: uint32(bits)}
		if len(text) >= 5 {
			step.named = setIDBits
		}
		return modeChange{step}, nil
	}
	for clause := range strings.SplitSeq(text, ",") {
		rest := strings.TrimLeft(clause, "ugoa")
		var who uint32
		for _, letter := range clause[:len(clause)-len(rest)] {
			who |= map[rune]uint32{'u': 0o4700, 'g': 0o2070, 'o': 0o1007, 'a': allModeBits}[letter]
		}
		for first := true; first || rest != ""; first = false {
			step, after, ok := parseStep(rest, who, umask)
			if !ok {
				return nil, invalid
			}
			change, rest = append(change, step), after
		}
	}
	return change, nil
}

func parseStep(text string, who, umask uint32) (step modeStep, rest string, ok bool) {
	if text == "" || !strings.Contains("+-=", text[:1]) {
		return step, "", false
	}
	step = modeStep{operator: text[0], scope: who, mask: who}
	if who == 0 {
		step.scope, step.mask = allModeBits, allModeBits&^umask
	}
	if bits, err := strconv.ParseUint(text[1:], 8, 12); err == nil && who == 0 {
		step.bits, step.mask, step.named = uint32(bits), allModeBits, setIDBits
		return step, "", true
	}
	if rest = strings.TrimLeft(text[1:], "rwxXst"); rest == text[1:] && rest != "" && strings.Contains("ugo", rest[:1]) {
		rest = rest[1:]
	}
	step.letters = text[1 : len(text)-len(rest)]
	return step, rest, true
}

// apply takes and returns a mode with its type.
func (c modeChange) apply(mode uint32) uint32 {
	isDir := mode&syscall.S_IFMT == syscall.S_IFDIR
	for _, step := range c {
		bits := step.bits
		for _, letter := range step.letters {
			bits |= letterBits(letter, mode, isDir)
		}
		switch bits &= step.mask; {
		case step.operator == '+':
			mode |= bits
		case step.operator == '-':
			mode &^= bits
		case isDir:
			mode = mode&^(step.scope&^(setIDBits&^step.named)) | bits
		default:
			mode = mode&^step.scope | bits
		}
	}
	return mode
}

func letterBits(letter rune, mode uint32, isDir bool) uint32 {
	switch letter {
	case 'u', 'g', 'o':
		return mode >> (3 * strings.IndexRune("ogu", letter)) & 7 * anyExecute
	case 'X':
		if !isDir && mode&anyExecute == 0 {
			return 0
		}
		return anyExecute
	case 's':
		return setIDBits
	case 't':
		return syscall.S_ISVTX
	}
	return anyExecute << strings.IndexRune("xwr", letter)
}

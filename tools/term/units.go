package term

import (
	"fmt"
	"math/big"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/dustin/go-humanize"
)

const day = 24 * time.Hour

// Size writes a number of bytes, such as "1.5 GiB".
func Size[N int | int64 | uint64](bytes N) string { return humanize.IBytes(uint64(bytes)) }

// cutQuantity splits "1.5 GiB rest" into its number, its unit in lower case, and the rest.
func cutQuantity(text string) (number *big.Rat, unit, rest string, ok bool) {
	afterNumber := strings.TrimLeft(text, "0123456789.")
	number, ok = new(big.Rat).SetString(text[:len(text)-len(afterNumber)])
	afterNumber = strings.TrimSpace(afterNumber)
	rest = strings.TrimLeftFunc(afterNumber, unicode.IsLetter)
	return number, strings.ToLower(afterNumber[:len(afterNumber)-len(rest)]), strings.TrimSpace(rest), ok
}

// whole rounds down, and reports whether the result fits.
func whole(number *big.Rat) (int64, bool) {
	n := new(big.Int).Quo(number.Num(), number.Denom())
	return n.Int64(), n.IsInt64()
}

// ParseSize reads "4096", "64M", "1.5 GiB" or "10gb". As in coreutils, K and KiB
// are 1024 bytes, and KB is 1000.
func ParseSize(text string) (int64, error) {
	number, unit, rest, ok := cutQuantity(strings.TrimSpace(text))
	if len(unit) == 1 && unit != "b" {
		unit += "ib"
	}
	factor, err := humanize.ParseBytes("1" + unit)
	// "1.5" has lost its unit, and must not cut a file to one byte.
	if !ok || rest != "" || err != nil || factor == 1 && strings.Contains(text, ".") {
		return 0, fmt.Errorf("want a size such as 4096, 64M or 1.5GiB, not %q", text)
	}
	size, fits := whole(number.Mul(number, new(big.Rat).SetUint64(factor)))
	if !fits {
		return 0, fmt.Errorf("the size %q is too large", text)
	}
	return size, nil
}

func durationUnit(name string) time.Duration {
	switch name {
	case "ns":
		return time.Nanosecond
	case "us", "µs":
		return time.Microsecond
	case "ms":
		return time.Millisecond
	}
	if name != "s" {
		name = strings.TrimSuffix(name, "s")
	}
	return map[string]time.Duration{
		"s": time.Second, "sec": time.Second, "second": time.Second, "m": time.Minute, "min": time.Minute, "minute": time.Minute,
		"h": time.Hour, "hr": time.Hour, "hour": time.Hour, "d": day, "day": day, "w": 7 * day, "week": 7 * day, "y": 365 * day, "year": 365 * day,
	}[name]
}

// ParseDuration reads "90s", "1h30m", "7d", "2 weeks" or "0". It refuses a negative one.
func ParseDuration(text string) (time.Duration, error) {
	rest, sum := strings.TrimSpace(text), new(big.Rat)
	if rest == "0" {
		return 0, nil
	}
	for more := true; more; more = rest != "" {
		number, unit, after, ok := cutQuantity(rest)
		if !ok || durationUnit(unit) == 0 {
			return 0, fmt.Errorf("want a duration with a unit, such as 30s, 1h30m or 7d, not %q", text)
		}
		sum.Add(sum, number.Mul(number, big.NewRat(int64(durationUnit(unit)), 1)))
		rest = after
	}
	nanoseconds, fits := whole(sum)
	if !fits {
		return 0, fmt.Errorf("the duration %q is too long", text)
	}
	return time.Duration(nanoseconds), nil
}

// Duration writes the two largest units of a duration, such as "3d4h", "2m5s" or "40ms".
func Duration(d time.Duration) string {
	units := []struct {
		size time.Duration
		name string
	}{{day, "d"}, {time.Hour, "h"}, {time.Minute, "m"}, {time.Second, "s"}}
	for i, unit := range units[:3] {
		if next := units[i+1]; d >= unit.size {
			text := strconv.Itoa(int(d/unit.size)) + unit.name
			if rest := d % unit.size / next.size; rest > 0 {
				text += strconv.Itoa(int(rest)) + next.name
			}
			return text
		}
	}
	if d >= time.Second {
		return d.Truncate(100 * time.Millisecond).String()
	}
	return d.Truncate(time.Millisecond).String()
}

// SizeFlag is a flag that ParseSize reads: flags.Var((*term.SizeFlag)(&bytes), ...).
type SizeFlag int64

// Set implements pflag.Value.
func (f *SizeFlag) Set(text string) error {
	size, err := ParseSize(text)
	*f = SizeFlag(size)
	return err
}

// Type implements pflag.Value.
func (*SizeFlag) Type() string { return "SIZE" }

func (f *SizeFlag) String() string {
	short := strings.NewReplacer(".0 ", "", " ", "").Replace(Size(int64(*f)))
	if size, _ := ParseSize(short); size == int64(*f) && size != 0 {
		return short
	}
	return strconv.FormatInt(int64(*f), 10)
}

// DurationFlag is a flag that ParseDuration reads: flags.Var((*term.DurationFlag)(&d), ...).
type DurationFlag time.Duration

// Set implements pflag.Value.
func (f *DurationFlag) Set(text string) error {
	d, err := ParseDuration(text)
	*f = DurationFlag(d)
	return err
}

// Type implements pflag.Value.
func (*DurationFlag) Type() string { return "DURATION" }

func (f *DurationFlag) String() string {
	d := time.Duration(*f)
	if d == 0 {
		return "0" // which pflag leaves out of the help
	}
	if short, _ := ParseDuration(Duration(d)); short == d {
		return Duration(d)
	}
	return d.String()
}

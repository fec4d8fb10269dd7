// Package input reads values as people type them. Its errors give the cause and the fix; the caller adds the field.
package input

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode"

	"k8s.io/apimachinery/pkg/api/resource"
)

// Trim removes the white space and byte-order marks that copying and pasting leaves around a value.
func Trim(typed string) string {
	return strings.TrimFunc(typed, func(r rune) bool { return unicode.IsSpace(r) || r == '\ufeff' })
}

// Fold reduces a word to the form in which its spellings are equal: "Load-Balancer" becomes "loadbalancer".
func Fold(typed string) string {
	return strings.NewReplacer("-", "", "_", "", " ", "").Replace(strings.ToLower(Trim(typed)))
}

// Enum returns the choice that typed spells. An empty value means the first choice.
func Enum[T ~string](typed string, choices ...T) (T, bool) {
	word := Fold(typed)
	for _, choice := range choices {
		if word == "" || word == Fold(string(choice)) {
			return choice, true
		}
	}
	return "", false
}

// IsFlag reports whether typed is a way to say yes or no, or is empty.
func IsFlag(typed string) bool {
	return Yes(typed) || slices.Contains([]string{"", "false", "no", "off", "0"}, Fold(typed))
}

// Yes reports whether typed is a way to say yes.
func Yes(typed string) bool { return slices.Contains([]string{"true", "yes", "on", "1"}, Fold(typed)) }

// Version removes the "v" that people put before a version.
func Version(typed string) string {
	return strings.TrimPrefix(strings.ToLower(Trim(typed)), "v")
}

// The digits are bounded because parsing a quantity takes time that grows with its exponent.
var (
	quantity  = regexp.MustCompile(`^\+?(\d{1,18}(\.\d{0,9})?|\.\d{1,9})([KMGTP]i|[mkMGTP]|[eE][+-]?\d{1,2})?$`)
	misspelt  = regexp.MustCompile(`(?i)^(\d{1,9}(?:\.\d{1,9})?) *([KMGTP])i?B?$`)
	smallBare = regexp.MustCompile(`^\d{1,5}(\.\d+)?$`)
)

const mostBytes = 1 << 60

// Duration reads a length of time.
func Duration(typed string) (time.Duration, error) {
	typed = strings.ToLower(strings.ReplaceAll(Trim(typed), " ", ""))
	if smallBare.MatchString(typed) {
		return 0, fmt.Errorf("a number needs a unit; did you mean %ss?", typed)
	}
	duration, err := time.ParseDuration(typed)
	if err != nil {
		return 0, errors.New("not a length of time; write it like 5s, 1.5s or 2m")
	}
	return duration, nil
}

// CPU reads a number of cores.
func CPU(typed string) (resource.Quantity, error) {
	typed = Trim(typed)
	amount, ok := parse(typed)
	if !ok || amount.CmpInt64(10000) > 0 {
		return amount, errors.New(`not an amount of CPU; write cores as "2" or "0.5", or thousandths of a core as "500m"`)
	}
	return amount, nil
}

// Bytes reads a size. unit is suggested for a number that was evidently not meant as bytes.
func Bytes(typed, unit string) (resource.Quantity, error) {
	typed = Trim(typed)
	amount, ok := parse(typed)
	switch parts := misspelt.FindStringSubmatch(typed); {
	case smallBare.MatchString(typed) && !amount.IsZero():
		return amount, fmt.Errorf("a number without a unit counts bytes; did you mean %s%s?", typed, unit)
	case parts != nil && parts[2] == "m" && ok:
		return amount, fmt.Errorf("m means thousandths of a byte; did you mean %sMi?", parts[1])
	case parts != nil && !ok:
		return amount, fmt.Errorf("not a unit that Kubernetes knows; did you mean %s%si?", parts[1], strings.ToUpper(parts[2]))
	case !ok || amount.CmpInt64(mostBytes) > 0:
		return amount, errors.New("not a size; write a number and a unit, such as 512Mi or 10Gi")
	}
	return amount, nil
}

func parse(typed string) (resource.Quantity, bool) {
	if !quantity.MatchString(typed) {
		return resource.Quantity{}, false
	}
	amount, err := resource.ParseQuantity(typed)
	return amount, err == nil
}

// Printable keeps text from steering a terminal, and to one line.
func Printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsPrint(r) {
			return r
		}
		return ' '
	}, text)
}

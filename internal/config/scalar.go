package config

import (
	"errors"
	"math"
	"math/big"
	"reflect"
	"regexp"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v4"
)

var (
	durationType = reflect.TypeFor[time.Duration]()
	bytesType    = reflect.TypeFor[Bytes]()

	daysPattern    = regexp.MustCompile(`^(\d+(?:\.\d+)?)d(\d.*)?$`)
	sizePattern    = regexp.MustCompile(`^(\d+(?:\.\d+)?) ?(B|KiB|MiB|GiB)?$`)
	decimalPattern = regexp.MustCompile(`^(?:\+|(-))?(\d*)(\.\d*)?([eE][-+]?\d+)?$`)

	sizeUnits = map[string]float64{"": 1, "B": 1, "KiB": 1 << 10, "MiB": 1 << 20, "GiB": 1 << 30}

	errNotScalar = errors.New("not a value of this type")
)

// ParseDuration reads a duration as time.ParseDuration does, and days too: 1d, 1d12h.
func ParseDuration(text string) (time.Duration, error) {
	match := daysPattern.FindStringSubmatch(text)
	if match == nil {
		return time.ParseDuration(text)
	}
	return time.ParseDuration(strings.Repeat(match[1]+"h", 24) + match[2])
}

func parseSize(text string) (Bytes, error) {
	match := sizePattern.FindStringSubmatch(text)
	if match == nil {
		return 0, errNotScalar
	}
	count, err := strconv.ParseFloat(match[1], 64)
	if size := count * sizeUnits[match[2]]; err == nil && size < math.MaxInt64 {
		return Bytes(size), nil
	}
	return 0, errNotScalar
}

// jsonNumber returns a YAML number as JSON would write it, with its digits kept.
func jsonNumber(text string) (string, bool) {
	text = strings.ReplaceAll(text, "_", "")
	if match := decimalPattern.FindStringSubmatch(text); match != nil {
		sign, whole, fraction, exponent := match[1], match[2], match[3], match[4]
		if whole == "" && len(fraction) < 2 {
			return "", false
		}
		if fraction == "." {
			fraction = ".0"
		}
		whole = strings.TrimLeft(whole, "0")
		if whole == "" {
			whole = "0"
		}
		return sign + whole + fraction + exponent, true
	}
	if number, ok := new(big.Int).SetString(text, 0); ok {
		return number.String(), true
	}
	return "", false
}

// setScalar parses text into a string, bool, number, duration or size.
func setScalar(into reflect.Value, text string) error {
	switch {
	case into.Kind() == reflect.String:
		into.SetString(text)
	case into.Kind() == reflect.Bool:
		if !strings.EqualFold(text, "true") && !strings.EqualFold(text, "false") {
			return errNotScalar
		}
		into.SetBool(strings.EqualFold(text, "true"))
	case into.CanFloat():
		literal, _ := jsonNumber(text)
		number, err := strconv.ParseFloat(literal, 64)
		if err != nil {
			return err
		}
		into.SetFloat(number)
	default:
		number, err := parseInteger(into.Type(), text)
		if err != nil {
			return err
		}
		into.SetInt(number)
	}
	return nil
}

func parseInteger(typ reflect.Type, text string) (int64, error) {
	switch typ {
	case durationType:
		duration, err := ParseDuration(text)
		if duration < 0 {
			return 0, errNotScalar
		}
		return int64(duration), err
	case bytesType:
		size, err := parseSize(text)
		return int64(size), err
	default:
		literal, _ := jsonNumber(text)
		return strconv.ParseInt(literal, 10, typ.Bits())
	}
}

// expected names a scalar type in an error.
func expected(typ reflect.Type) string {
	switch {
	case typ == durationType:
		return "a duration such as 250ms, 30s, 5m, 1h or 1d"
	case typ == bytesType:
		return "a size such as 512KiB or 4MiB"
	case typ.Kind() == reflect.String:
		return "text"
	case typ.Kind() == reflect.Bool:
		return "true or false"
	case typ.Kind() == reflect.Float64:
		return "a number"
	default:
		return "a whole number"
	}
}

// describe names what was found, as it was written, and so with no secret in it.
func describe(node *yaml.Node) string {
	const longest = 60
	switch {
	case node.Kind == yaml.MappingNode:
		return "a mapping"
	case node.Kind == yaml.SequenceNode:
		return "a list"
	case isNull(node):
		return "no value"
	case len(node.Value) > longest:
		return "a long text"
	default:
		return strconv.Quote(node.Value)
	}
}

// OrList returns "a, b or c".
func OrList(words []string) string {
	if len(words) < 2 {
		return strings.Join(words, "")
	}
	return strings.Join(words[:len(words)-1], ", ") + " or " + words[len(words)-1]
}

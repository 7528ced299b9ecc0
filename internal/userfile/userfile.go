// Package userfile reads the files that users write.
package userfile

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"k8s.io/apimachinery/pkg/util/yaml"
)

// MaxSize is the size of the largest file accepted.
const MaxSize = 4 << 20

// Bytes returns the file as it is.
func Bytes(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = f.Close() }()
	data, err := io.ReadAll(io.LimitReader(f, MaxSize+1))
	if err != nil {
		return nil, err
	}
	if len(data) > MaxSize {
		return nil, fmt.Errorf("%s: the file is larger than the limit of 4 MiB", path)
	}
	return data, nil
}

// Text returns the file as UTF-8 without a byte-order mark.
func Text(path string) ([]byte, error) {
	data, err := Bytes(path)
	if err != nil {
		return nil, err
	}
	data, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return data, nil
}

var yamlPlace = regexp.MustCompile(`line \d+: [a-z ':<>,-]+`)

// Object reads a file that holds one JSON or YAML object. These files hold
// secrets, so an error gives the place of a fault and never quotes the text.
func Object(path string) (map[string]json.RawMessage, error) {
	data, err := Text(path)
	if err != nil {
		return nil, err
	}
	if data, err = yaml.ToJSON(data); err != nil {
		if place := yamlPlace.FindString(err.Error()); place != "" {
			return nil, fmt.Errorf("%s: invalid YAML at %s", path, place)
		}
		return nil, fmt.Errorf("%s: invalid YAML: save it as UTF-8, and quote values that start with a symbol", path)
	}
	var object map[string]json.RawMessage
	err = json.Unmarshal(data, &object)
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		line := 1 + bytes.Count(data[:syntax.Offset], []byte("\n"))
		return nil, fmt.Errorf("%s: invalid JSON at line %d: comments and trailing commas are not allowed", path, line)
	}
	if err != nil || object == nil {
		return nil, fmt.Errorf("%s: the file is empty or does not hold an object of keys and values", path)
	}
	return object, nil
}

// Package version names the running build.
package version

import "runtime/debug"

const module = "github.com/azscaler/azscaler"

// release is set by the linker in release builds.
var release string

// String returns the release, or the module version that `go install` or an
// importing program recorded.
func String() string {
	if release != "" {
		return release
	}
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, m := range append(info.Deps, &info.Main) {
			if m.Path == module && m.Version != "" && m.Version != "(devel)" {
				return m.Version
			}
		}
	}
	return "dev"
}

//go:build !soak

package probe

// Soak is set by the build tag of that name, and makes tests long.
const Soak = false

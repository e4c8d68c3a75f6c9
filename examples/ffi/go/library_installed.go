//go:build librepl_installed

package librepl

// #cgo pkg-config: librepl-host librepl
import "C"

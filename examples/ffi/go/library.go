//go:build !librepl_installed

package librepl

import _ "librepl/internal/library"

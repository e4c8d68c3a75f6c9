module librepl

go 1.21

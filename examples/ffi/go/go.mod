module librepl/example

go 1.19

module awkward

go 1.18

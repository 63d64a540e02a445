module precession

go 1.18

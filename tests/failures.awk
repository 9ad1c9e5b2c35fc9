# Reads CTest's LastTest.log, and prints the telling lines of each test that failed.
/^[0-9]+\/[0-9]+ Test: / { name = $3; lines = ""; count = 0 }
/^(E  |___+ |>  |\[ +(ERROR|LINE|FAILED) +\])|: (error|warning|runtime error):|SUMMARY: |Error$/ {
	if (count++ < 25)
		lines = lines "  " substr($0, 1, 240) "\n"
}
/^Test Failed\./ { printf "%s:\n%s", name, lines }

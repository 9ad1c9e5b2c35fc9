target_sources(fs_store PRIVATE
	baselines.c batches.c deaths.c driver.c exceptions.c footprints.c hosts.c last_minutes.c marks.c
	occurrences.c operations.c outbox.c queue.c regroup.c reports.c room.c signatures.c silences.c standing.c
	sweep.c sweep_crashes.c sweep_hosts.c threads.c tokens.c warnings.c)

/* What the daemons keep on disk or hand from one of their processes to another. */
#include "agent/uplink/spool.h"
#include "agent/crash/report.h"
#include "agent/filing/filer.h"
#include "agent/filing/storms.h"
#include "aggregator/store/sqlite/counts.h"
#include "aggregator/symbols/namer.h"
#include "proto/curve.h"
#include "tests/fuzz/batches.h"

/* An empty folder of that name; the caller closes it. */
static int make_folder(const char *name, const char **ret_path)
{
	int fd = -1;
	*ret_path = fs_arena_printf(&fuzz_arena, "%s/%s", fuzz_directory(), name);
	fuzz_remove(*ret_path);
	fuzz_ok(fs_dir_open(*ret_path, &fd));
	return fd;
}

/* The same bytes in the spool and in the inbox, taken in, read and settled. */
static void run_file(const uint8_t *data, size_t size)
{
	const char *path, *inbox_path;
	FS_AUTO(fd) FS_UNUSED int folder = make_folder("spool", &path);
	FS_AUTO(fd) int inbox = make_folder("inbox", &inbox_path);
	FS_AUTO(spool) struct fs_spool *spool = NULL;
	fuzz_file("spool/1-a-1" FS_PROFILE_SUFFIX, data, size);
	fuzz_file("inbox/2-a-2" FS_CRASH_SUFFIX, data, size);
	fuzz_ok(fs_spool_open(path, size % 4 ? FS_MIB : 1, &spool));
	fs_spool_adopt(spool, inbox);
	unsigned lent = 0;
	for (struct fs_spool_entry *entry; (entry = fs_spool_borrow(spool, false));) {
		Fs__Batch *batch = NULL;
		fuzz_require(++lent <= 2);
		bool is_damaged = fs_failed(fs_spool_read(spool, entry, &fuzz_arena, &batch));
		fs_spool_settle(spool, entry, is_damaged ? FS_SPOOL_DAMAGED : FS_SPOOL_DELIVERED);
	}
	fs_spool_take_dropped(spool);
}

static void sow_file(void)
{
	fuzz_seed_files("{released/*,released/*/state}/{spool,inbox}/*");
}

// NOLINTBEGIN(clang-diagnostic-reserved-*): the linker's --wrap sets these names
__typeof__(fs_uplink_submit) __wrap_fs_uplink_submit;
__typeof__(fs_uplink_count_dropped) __wrap_fs_uplink_count_dropped;

/* A real uplink would dial. */
void __wrap_fs_uplink_submit(struct fs_uplink *uplink FS_UNUSED, const Fs__Batch *batch)
{
	FS_AUTO(buffer) struct fs_buffer file = { 0 };
	fs_failed(fs_spool_file_encode(batch, &file));
}

void __wrap_fs_uplink_count_dropped(struct fs_uplink *uplink FS_UNUSED,
				    const struct fs_tally *tally FS_UNUSED)
{
}
// NOLINTEND(clang-diagnostic-reserved-*)

/* A group's file starts with 16 bytes of its own. Those bytes are the list of its deaths too. */
static void collect_storm(const uint8_t *data, size_t size)
{
	const char *path;
	FS_AUTO(fd) int ledger = make_folder(FS_STORMS_DIR, &path);
	fuzz_file(FS_STORMS_DIR "/00000000000000000000000000000000", data, size);
	fuzz_file(FS_STORMS_DIR "/00000000000000000000000000000000.deaths", data, FS_MIN(size, 100));
	enum fs_admission admission;
	fs_failed(fs_storms_admit(ledger, &(struct fs_hash){ 0 },
				  &(struct fs_listed_death){ 1, FS_DAY, 1, 1 }, true, &admission));
	fuzz_require(fs_storms_collect(ledger, NULL));
}

static void sow_storm(void)
{
	fuzz_seed_files("released/*/state/storms/*");
}

/* Any batch behind checksums that are right, which changing the file's bytes never gives. */
static void run_sealed(const uint8_t *data, size_t size)
{
	Fs__Batch *batch = fuzz_message(&fs__batch__descriptor, data, size);
	FS_AUTO(buffer) struct fs_buffer file = { 0 }, group = { 0 };
	if (!batch || fs_failed(fs_spool_file_encode(batch, &file)))
		return;
	run_file(file.data, file.size);
	fs_buffer_append(&group, (uint8_t[16]){ 0 }, 16);
	fs_buffer_append(&group, file.data, file.size);
	collect_storm(group.data, group.size);
}

static void sow_one_batch(Fs__Batch *batch)
{
	fuzz_seed_message(0, &batch->base);
}

static void sow_sealed(void)
{
	fuzz_each_batch("{released/*,released/*/state}/{spool,inbox}/*", sow_one_batch);
}

static void run_settings(const uint8_t *data, size_t size)
{
	FS_AUTO(fd) int fd = fuzz_descriptor(data, size);
	FS_AUTO(filing_settings) FS_UNUSED Fs__FilingSettings *settings = fs_filing_settings_read(fd);
}

static void sow_settings(void)
{
	fuzz_seed_files("released/*/state/" FS_FILING_SETTINGS_FILE);
}

static void run_counts(const uint8_t *data, size_t size)
{
	FS_AUTO(counts) struct fs_counts counts = { 0 }, again = { 0 };
	FS_AUTO(buffer) struct fs_buffer packed = { 0 };
	for (unsigned i = 0; i < 2; i++)
		if (fs_failed(fs_counts_unpack(&counts, &fuzz_arena, data, size)))
			return;
	fs_counts_pack(&counts, &packed);
	fuzz_ok(fs_counts_unpack(&again, &fuzz_arena, packed.data, packed.size));
}

static void sow_counts(void)
{
	FS_AUTO(counts) struct fs_counts counts = { .lost = 3, .unsampled_ns = -5 };
	for (uint64_t i = 1, repeats[] = { 7, 300 }; i < 4; i++) {
		FS_AUTO(buffer) struct fs_buffer packed = { 0 };
		fuzz_require(
			fs_array_push(&counts.rows, (struct fs_count){ i * 99, i, repeats, i - 1, i / 2 }));
		fs_counts_pack(&counts, &packed);
		fuzz_seed(packed.data, packed.size);
	}
}

static void run_curve(const uint8_t *data, size_t size)
{
	FS_AUTO(array) fs_curve curve = { 0 };
	uint64_t slices[16];
	Fs__Curve *encoded;
	if (fs_failed(fs_curve_decode(fuzz_message(&fs__curve__descriptor, data, size), &curve)))
		return;
	fs_curve_thin(&curve, 1 + data[0] % FS_CURVE_DENSITY);
	fs_curve_slice(curve.items, curve.count, 0, slices, FS_COUNT(slices));
	fuzz_ok(fs_curve_encode(&fuzz_arena, &curve, &encoded));
}

static void sow_curve(void)
{
	FS_AUTO(array) fs_curve curve = { 0 };
	Fs__Curve *encoded = NULL;
	for (int64_t i = 1; i < 12; i++)
		fuzz_require(fs_array_push(&curve, (struct fs_point){ i * i * FS_SECOND, i << 20, i << 21 }));
	fuzz_ok(fs_curve_encode(&fuzz_arena, &curve, &encoded));
	fuzz_seed_message(0, &encoded->base);
}

static void run_symbols(const uint8_t *data, size_t size)
{
	static struct fs_library *library;
	static const uint8_t id[20];
	struct fs_build build = fs_build_of(id, sizeof id);
	if (!library)
		fuzz_ok(fs_library_open(fuzz_directory(), &library));
	fuzz_file(fs_arena_printf(&fuzz_arena, FS_LIBRARY_FOLDER "/%s",
				  fs_library_name(&build, FS_IN_USE).text),
		  data, size);
	Fs__SymbolFile *about;
	fs_failed(fs_library_describe(library, &build, &fuzz_arena, &about));
	FS_AUTO(namer)
	struct fs_namer namer = { .library = library, .arena = &fuzz_arena, .marks_machinery = true };
	struct fs_frame frame = { .function = "",
				  .module = "app",
				  .runtime = FS_RUNTIME_NATIVE,
				  .file = "",
				  .build_id_size = sizeof id };
	frame.build_id = id;
	for (frame.address = 0x1000; frame.address < 0x1600; frame.address += 0x2b) {
		fuzz_ok(fs_frame_seal(&frame));
		fs_failed(fs_namer_find(&namer, &frame, &(struct fs_naming){ 0 }));
	}
}

static void sow_symbols(void)
{
	fuzz_seed_files("released/*/symbols/*");
}

/* It comes without its root and its files, so no path in it is opened. */
static void run_capture(const uint8_t *data, size_t size)
{
	FS_AUTO(descriptors) struct fs_descriptors files = { { fuzz_descriptor(data, size) }, 1 };
	FS_AUTO(modules) struct fs_modules *modules = NULL;
	fuzz_ok(fs_modules_new(&(struct fs_strings){ 0 }, &modules));
	struct fs_remains remains = { 0 };
	Fs__Crash *crash;
	if (!fs_failed(fs_remains_open(&remains, &files, modules))) {
		remains.process.stderr_is_socket = false; /* or the journal would be asked */
		fs_failed(fs_crash_report(&fuzz_arena, &remains, 5, &crash));
	}
	fs_remains_close(&remains);
}

static void put_section(struct fs_buffer *out, uint64_t kind, uint64_t address, const void *data, size_t size)
{
	fs_buffer_append(out, &(struct fs_capture_section){ kind, address, size },
			 sizeof(struct fs_capture_section));
	fs_buffer_append(out, data, size);
}

static void sow_capture(void)
{
	static const char maps[] =
		"1000-2000 r-xp 00000000 00:00 0\n7000-8000 rw-p 00000000 00:00 0 [stack]\n";
	static const struct fs_capture_process process = { .pid = 7,
							   .signal = { 11, 1, true, 8 },
							   .died = 9 };
	static const struct fs_capture_thread thread = { .tid = 7,
							 .crashed = true,
							 .has_registers = true,
							 .registers = {
								 .rip = 8, .rsp = 0x7000, .cs = 0x33 } };
	FS_AUTO(buffer) struct fs_buffer capture = { 0 };
	put_section(&capture, FS_CAPTURE_MAPS, 0, maps, sizeof maps - 1);
	put_section(&capture, FS_CAPTURE_THREAD, 0, &thread, sizeof thread);
	put_section(&capture, FS_CAPTURE_MEMORY, 0x7000, (uint64_t[8]){ 0x1010 }, 64);
	put_section(&capture, FS_CAPTURE_STDERR, 5, "cut\nwhole\n", 10);
	put_section(&capture, FS_CAPTURE_PROCESS, 0, &process, sizeof process);
	fuzz_seed(capture.data, capture.size);
	fuzz_seed_files("live/scenes/native-*.capture");
}

const struct fuzz_parser fuzz_parsers[] = {
	{ 'f', "file", run_file, sow_file, FUZZ_BYTES },
	{ 'b', "sealed", run_sealed, sow_sealed, FUZZ_MESSAGE },
	{ 's', "storm", collect_storm, sow_storm, FUZZ_BYTES },
	{ 'g', "settings", run_settings, sow_settings, FUZZ_BYTES },
	{ 'n', "counts", run_counts, sow_counts, FUZZ_BYTES },
	{ 'm', "curve", run_curve, sow_curve, FUZZ_MESSAGE },
	{ 'y', "symbols", run_symbols, sow_symbols, FUZZ_BYTES },
	{ 'c', "capture", run_capture, sow_capture, FUZZ_BYTES },
	{ 0 },
};

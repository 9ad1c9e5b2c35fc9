/* Real assemblies and PDBs that are damaged, cut short or only partly readable. */
#include "common/base/array.h"
#include "tests/unit/assembly_exercise.h"
#include "tests/unit/assembly_support.h"

/* It has generic instances, funclets and iterators, and is small. */
#define LIBRARY "System.Threading.Channels"

/* A file that notes which of its bytes are read, and can fail one read. */
static struct watched {
	struct bytes file;
	FS_ARRAY(struct fs_extent) reads;
	size_t failing; /* counts from 1 */
} watched;

static bool read_watched(const void *context FS_UNUSED, uint64_t offset, void *out, size_t size)
{
	require(fs_array_push(&watched.reads, (struct fs_extent){ offset, size }));
	struct fs_memory memory = memory_of(watched.file);
	return watched.reads.count != watched.failing && fs_memory_read(&memory, offset, out, size);
}

static FS_ARRAY(const char *) true_answers;
static size_t answers_given;

static void ignore(const char *answer FS_UNUSED)
{
}

static void remember(const char *answer)
{
	require(fs_array_push(&true_answers, fs_arena_strdup(&arena, answer)));
}

static void compare(const char *answer)
{
	require(answers_given < true_answers.count);
	if (*answer)
		assert_string_equal(answer, true_answers.items[answers_given]);
	answers_given++;
}

static void run_watched(struct selection rows, size_t failing, answer_fn *answer)
{
	watched.reads.count = answers_given = 0;
	watched.failing = failing;
	exercise_image(&(struct fs_memory){ .read = read_watched }, rows, answer);
}

static void learn(struct bytes file, struct selection rows)
{
	watched.file = file;
	true_answers.count = 0;
	run_watched(rows, 0, remember);
	require(true_answers.count);
}

static uint8_t random_byte(uint8_t old)
{
	const uint8_t choices[] = {
		0, 0xff, 0x7f, 0x80, old + 1, old - 1, old ^ 1 << next_random() % 8, next_random()
	};
	return choices[next_random() % FS_COUNT(choices)];
}

/* Most of a file is code that no parser reads, so the damage goes where a sound run has read. */
static void damage_image(struct bytes file, unsigned rounds)
{
	struct fs_memory memory = memory_of(file);
	for (unsigned round = 0; round < rounds; round++) {
		struct selection rows = { 1 + round / 50 % 40, 37, 4 };
		if (round % 50 == 0)
			learn(file, rows);
		uint8_t *places[4], old[4];
		for (size_t i = 0; i < FS_COUNT(places); i++) {
			struct fs_extent read = watched.reads.items[next_random() % watched.reads.count];
			uint32_t reach = next_random() % 2 ? read.size : FS_MIN(read.size, 16);
			places[i] = &file.data[(read.rva + next_random() % reach) % file.size];
			old[i] = *places[i];
			*places[i] = random_byte(old[i]);
		}
		exercise_image(&memory, rows, ignore);
		for (size_t i = FS_COUNT(places); i--;)
			*places[i] = old[i];
	}
}

/* Each length at which some read of a sound run just fails. No answer may change, except to a refusal. */
static void cut_image(struct bytes file, struct selection rows)
{
	learn(file, rows);
	FS_ARRAY_EACH(read, &watched.reads) {
		struct fs_memory memory =
			memory_of((struct bytes){ file.data, FS_MIN(read->rva + read->size - 1, file.size) });
		answers_given = 0;
		exercise_image(&memory, rows, compare);
	}
}

static void fail_each_read(struct bytes file, struct selection rows)
{
	learn(file, rows);
	for (size_t failing = watched.reads.count; failing; failing--)
		run_watched(rows, failing, compare);
}

TEST(damaged_precompiled_code_does_no_harm)
{
	EACH_VERSION(version)
		damage_image(load_framework(version, LIBRARY), 2000);
}

TEST(missing_bytes_give_no_wrong_answer)
{
	EACH_VERSION(version) {
		struct bytes file = load_framework(version, LIBRARY);
		cut_image(file, (struct selection){ 11, 41, 5 });
		fail_each_read(file, (struct selection){ 11, 41, 5 });
	}
}

static void exercise_sidecar(struct fs_assembly *assembly, struct bytes pdb, answer_fn *answer)
{
	int fd;
	assert_ok(fs_file_in_memory(pdb.data, pdb.size, &fd));
	exercise_pdb(fs_pdb_open(assembly, fd), (struct selection){ 1 + next_random() % 10, 10, 8 }, answer);
}

static void refuse(const char *answer FS_UNUSED)
{
	fail_msg("the PDB of another build was opened");
}

static void damage_sidecar(struct fs_assembly *assembly, struct bytes pdb)
{
	for (size_t at = 0; at < pdb.size; at++) {
		uint8_t old = pdb.data[at];
		pdb.data[at] = random_byte(old);
		exercise_sidecar(assembly, pdb, ignore);
		pdb.data[at] = old;
		exercise_sidecar(assembly, (struct bytes){ pdb.data, at }, ignore);
	}
	struct fs_memory memory = memory_of(pdb);
	struct fs_metadata metadata;
	require(fs_metadata_parse((struct fs_slice){ &memory, 0, pdb.size }, &metadata));
	for (uint8_t *id = pdb.data + metadata.pdb.start, *byte = id; byte < id + 20; byte++) {
		++*byte;
		exercise_sidecar(assembly, pdb, refuse);
		--*byte;
	}
}

TEST(a_damaged_program_or_pdb_does_no_harm)
{
	const char *stem = compile_spots(8);
	struct bytes file = load(fs_arena_printf(&arena, "%s.dll", stem));
	FS_AUTO(assembly) struct fs_assembly *assembly = open_bytes(file);
	damage_sidecar(assembly, load(fs_arena_printf(&arena, "%s.pdb", stem)));
	file = load(fs_arena_printf(&arena, "%s.dll", compile_spots(10)));
	damage_image(file, 2000);
	fail_each_read(file, (struct selection){ 3, 17, 6 });
}

TEST(any_bytes_may_be_taken_for_an_il_map)
{
	uint8_t bytes[96];
	for (unsigned round = 0; round < 20000; round++) {
		for (size_t i = 0; i < sizeof bytes; i++)
			bytes[i] = next_random() % 3 ? next_random() & 0x77 : next_random();
		bytes[0] = round % 8 < 4 ? 0 : round % 4;
		exercise_il_map(bytes, next_random() % sizeof bytes, next_random() % 64);
	}
}

RUN_CASES(CASE(damaged_precompiled_code_does_no_harm), CASE(missing_bytes_give_no_wrong_answer),
	  CASE(a_damaged_program_or_pdb_does_no_harm), CASE(any_bytes_may_be_taken_for_an_il_map))

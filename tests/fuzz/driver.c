/* What libFuzzer calls. */
#include <signal.h>
#include <sys/time.h>

#include "common/base/array.h"
#include "common/base/clock.h"
#include "common/base/hash.h"
#include "common/base/log.h"
#include "tests/fuzz/mutate.h"

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t size_max, unsigned seed);

enum {
	PARSERS_MAX = 32,
	/* Of CPU time, so that a busy machine makes no hang. No product's budget is as long. */
	HANG_SECONDS = 20,
	DESCRIPTORS_MAX = 900,
};

static struct tally {
	FS_ARRAY(struct fs_buffer) seeds;
	uint64_t runs;
	int64_t time;
} tallies[PARSERS_MAX];

static size_t parser_count, sowing;
static struct fuzz_mutator blind;
static uint64_t blind_digest, cpu_seconds;

static const struct fuzz_parser *find_parser(const uint8_t *data, size_t size)
{
	for (const struct fuzz_parser *parser = fuzz_parsers; size && parser->letter; parser++)
		if (parser->letter == (char)data[0])
			return parser;
	return NULL;
}

void fuzz_seed(const void *data, size_t size)
{
	struct fs_buffer seed = { 0 };
	fs_buffer_append(&seed, data, size);
	fuzz_require(fs_array_push(&tallies[sowing].seeds, seed));
}

static void write_seeds(const char *directory)
{
	for (size_t i = 0; i < parser_count; i++) {
		FS_ARRAY_EACH(seed, &tallies[i].seeds) {
			const char *path =
				fs_arena_printf(&fuzz_arena, "%s/%s-%td", directory, fuzz_parsers[i].name,
						seed - tallies[i].seeds.items);
			FS_AUTO(fd) int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644);
			fuzz_ok(fs_write_all(fd, &fuzz_parsers[i].letter, 1));
			fuzz_ok(fs_write_all(fd, seed->data, seed->size));
		}
	}
}

static int64_t cpu_time(void)
{
	struct timespec now;
	clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &now);
	return now.tv_sec * FS_SECOND + now.tv_nsec;
}

static void report(void)
{
	for (size_t i = 0; i < parser_count; i++)
		fprintf(stderr, "parser %-12s %3zu seeds %9" PRIu64 " runs %7.1f s\n", fuzz_parsers[i].name,
			tallies[i].seeds.count, tallies[i].runs, (double)tallies[i].time / FS_SECOND);
	fprintf(stderr, "stat::cpu_seconds: %" PRId64 "\n", cpu_time() / FS_SECOND);
	if (blind.is_blind)
		fprintf(stderr, "stat::digest_of_inputs: %016" PRIx64 "\n", blind_digest);
}

static void on_hang(int number FS_UNUSED)
{
	static const char text[] = "SUMMARY: one input has used too much CPU time\n";
	if (write(STDERR_FILENO, text, sizeof text - 1) > 0)
		abort();
}

int LLVMFuzzerInitialize(int *argc FS_UNUSED, char ***argv FS_UNUSED)
{
	fs_log_set_level(FS_LOG_ERROR);
	blind.is_blind = fs_parse_uint(getenv("FUZZ_BLIND") ?: "", &blind.state);
	fs_parse_uint(getenv("FUZZ_CPU_SECONDS") ?: "", &cpu_seconds);
	const char *seeds = getenv("FUZZ_SEEDS");
	for (; fuzz_parsers[parser_count].letter; parser_count++) {
		sowing = parser_count;
		fuzz_require(sowing < PARSERS_MAX);
		if (seeds || blind.is_blind)
			fuzz_parsers[sowing].sow();
	}
	if (seeds)
		write_seeds(seeds);
	fs_arena_fini(&fuzz_arena);
	signal(SIGPROF, on_hang);
	return atexit(report);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const struct fuzz_parser *parser = find_parser(data, size);
	if (!parser)
		return 0;
	int64_t start = cpu_time();
	setitimer(ITIMER_PROF, &(struct itimerval){ .it_value.tv_sec = HANG_SECONDS }, NULL);
	parser->run(data + 1, size - 1);
	setitimer(ITIMER_PROF, &(struct itimerval){ 0 }, NULL);
	fs_arena_fini(&fuzz_arena);
	FS_AUTO(fd) int lowest_free = dup(STDERR_FILENO);
	fuzz_require(lowest_free >= 0 && lowest_free < DESCRIPTORS_MAX);

	int64_t now = cpu_time();
	tallies[parser - fuzz_parsers].runs++;
	tallies[parser - fuzz_parsers].time += now - start;
	if (cpu_seconds && now / FS_SECOND >= (int64_t)cpu_seconds) {
		/* libFuzzer's own limit is on the wall clock. At this signal it leaves without `atexit`. */
		cpu_seconds = 0;
		report();
		raise(SIGUSR1);
	}
	return 0;
}

/* The parsers take turns, and nothing that an earlier input did has a say. */
static const struct fuzz_parser *next_blind_input(struct fs_buffer *out)
{
	static size_t turn;
	const struct tally *tally = &tallies[turn++ % parser_count];
	for (size_t tries = 0; !tally->seeds.count; tally = &tallies[turn++ % parser_count])
		fuzz_require(tries++ < parser_count);
	const struct fuzz_parser *parser = &fuzz_parsers[tally - tallies];
	const struct fs_buffer *seed = &tally->seeds.items[fuzz_random(&blind) % tally->seeds.count];
	fs_buffer_append(out, fs_buffer_text(seed), seed->size);
	for (unsigned left = 1 + fuzz_random(&blind) % 4; left; left--)
		fuzz_mutate(&blind, parser->form, out);
	struct fs_hash hash = fs_hash_bytes(fs_buffer_text(out), out->size);
	blind_digest = blind_digest * 31 + fs_hash_short(&hash);
	return parser;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t size_max, unsigned seed)
{
	FS_AUTO(buffer) struct fs_buffer input = { 0 };
	const struct fuzz_parser *parser =
		blind.is_blind ? next_blind_input(&input) : find_parser(data, size);
	if (!parser) {
		parser = &fuzz_parsers[seed % parser_count];
	} else if (!blind.is_blind) {
		fs_buffer_append(&input, data + 1, size - 1);
		fuzz_mutate(&(struct fuzz_mutator){ .state = seed }, parser->form, &input);
	}
	size = FS_MIN(input.size, size_max - 1);
	data[0] = parser->letter;
	memcpy(data + 1, fs_buffer_text(&input), size);
	return size + 1;
}

package shop;

import java.io.IOException;

/** Once it is warm, all below `bake` but `rest` is inlined. With an argument it then waits there for a line. */
public final class Baker {
    private static volatile long sink;

    static long knead(long state, int rounds) {
        for (int i = 0; i < rounds; i++)
            state = (state ^ state >>> 29) * 6364136223846793005L + i;
        return state;
    }

    static long shape(long state, int rounds) {
        for (int i = 0; i < rounds; i++)
            state = (state ^ state >>> 31) * 2862933555777941757L + i;
        return state;
    }

    static void rest(int loaf, boolean waits) throws IOException {
        if (loaf != 30000)
            return;
        System.out.println("ready");
        if (waits)
            System.in.read();
    }

    static void prove(int loaf, boolean waits) throws IOException {
        rest(loaf, waits);
    }

    static void bake(int loaf, boolean waits, int rounds) throws IOException {
        sink = shape(knead(sink, 3 * rounds), rounds);
        prove(loaf, waits);
    }

    public static void main(String[] arguments) throws IOException {
        for (int loaf = 0; ; loaf = Math.min(loaf + 1, 30001))
            bake(loaf, arguments.length > 0, 2000);
    }
}

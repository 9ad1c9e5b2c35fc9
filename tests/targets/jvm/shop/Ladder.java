package shop;

import java.util.Arrays;
import java.util.function.LongUnaryOperator;

/** Short methods that call each other in one order, so that most samples meet a call or a return. */
public final class Ladder {
    private static final LongUnaryOperator[] RUNGS = { new Third(), new Third() { }, x -> x + 1, x -> x + 2 };
    private static volatile Object sink;

    static class Third implements LongUnaryOperator {
        @Override
        public long applyAsLong(long x) {
            return fourth(x, 1, 2, 3, 4, 5, 6, 7) + 1;
        }
    }

    /** Some of its arguments go on the stack. */
    static synchronized long fourth(long x, long a, long b, long c, long d, long e, long f, long g) {
        long[] numbers = Arrays.copyOf(new long[] { x, a, b, c, d, e, f, g }, 8 + (int) (x & 15));
        sink = numbers;
        return numbers[(int) (x & 7)] + x + (System.nanoTime() & 1);
    }

    static long second(long x) {
        return RUNGS[(int) (x & 3)].applyAsLong(x) + 1;
    }

    static long first(long x) {
        return second(x) + 3;
    }

    static long climb(long x) {
        for (int i = 0; i < 200; i++)
            x = first(x + i);
        return x;
    }

    public static void main(String[] arguments) {
        for (long round = 0, x = 0; ; round++) {
            x = climb(x);
            if (round == 500)
                System.out.println("ready");
        }
    }
}

package shop;

import java.io.InputStream;
import java.lang.invoke.MethodHandles;
import java.nio.charset.StandardCharsets;
import java.util.function.LongUnaryOperator;

/** Loads two classes of one size in turn and unloads them, so that each takes the addresses of the other. */
public final class Churn {
    private static volatile long sink;

    public static final class Left implements LongUnaryOperator {
        @Override
        public long applyAsLong(long x) {
            for (int i = 0; i < 300; i++)
                x = (x ^ x >>> 29) * 6364136223846793005L + i;
            return x;
        }
    }

    static void run(byte[] code) throws ReflectiveOperationException {
        Class<?> loaded = MethodHandles.lookup().defineHiddenClass(code, true).lookupClass();
        LongUnaryOperator work = (LongUnaryOperator) loaded.getConstructor().newInstance();
        for (int i = 0; i < 10000; i++)
            sink = work.applyAsLong(sink);
    }

    static void useLeft(byte[] code) throws ReflectiveOperationException {
        run(code);
    }

    static void useRite(byte[] code) throws ReflectiveOperationException {
        run(code);
    }

    public static void main(String[] arguments) throws Exception {
        byte[] left;
        try (InputStream file = Churn.class.getResourceAsStream("Churn$Left.class")) {
            left = file.readAllBytes();
        }
        byte[] rite = new String(left, StandardCharsets.ISO_8859_1).replace("Left", "Rite")
            .getBytes(StandardCharsets.ISO_8859_1);
        System.out.println("ready");
        for (;;) {
            useLeft(left);
            System.gc();
            useRite(rite);
            System.gc();
        }
    }
}

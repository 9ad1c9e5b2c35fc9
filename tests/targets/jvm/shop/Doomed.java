package shop;

import java.util.ArrayList;
import java.util.List;
import java.util.Objects;

/** Ends in the way that its first argument names. The second is the library of its native methods. */
public final class Doomed {
    static native void store();
    static native int divide(int total, int parts);
    static native void giveUp();

    static void saveOrder() {
        store();
    }

    static int splitBill(int parts) {
        return divide(100, parts);
    }

    static int parseQuantity(String text) {
        return Integer.parseInt(text);
    }

    static void loadOrder() {
        try {
            parseQuantity("many");
        } catch (NumberFormatException cause) {
            throw new IllegalStateException("order 7 is beyond repair \u20ac\ud83d\uded2", cause);
        }
    }

    static void findCustomer(String name) {
        Objects.requireNonNull(name, "no customer");
    }

    static int ping(int depth) {
        return pong(depth + 1) + 1;
    }

    static int pong(int depth) {
        return ping(depth + 1) + 1;
    }

    static void hoard() {
        for (List<long[]> all = new ArrayList<>(); ; )
            all.add(new long[100000]);
    }

    /** Each null is a SIGSEGV, which the VM handles. */
    static void stumble() {
        int[][] rows = { null, { 1 } };
        int caught = 0;
        for (int i = 0; i < 2000; i++) {
            try {
                caught += rows[i & 1].length - 1;
            } catch (NullPointerException expected) {
                caught++;
            }
        }
        System.out.println(caught);
    }

    static void inThread(Runnable work) throws InterruptedException {
        Thread worker = new Thread(work, "worker");
        worker.start();
        worker.join();
    }

    static void outlast(Thread other) {
        try {
            other.join();
        } catch (InterruptedException unexpected) {
            throw new AssertionError(unexpected);
        }
    }

    public static void main(String[] arguments) throws Exception {
        System.load(arguments[1]);
        if (arguments.length > 2) {
            System.out.println("ready");
            System.in.read();
        }
        switch (arguments[0]) {
            case "fault" -> saveOrder();
            case "compiled-fault" -> inThread(() -> {
                for (int parts = 200000; ; parts--)
                    splitBill(parts);
            });
            case "fatal" -> giveUp();
            case "wrapped" -> loadOrder();
            case "null" -> findCustomer(null);
            case "recursion" -> ping(0);
            case "hoard" -> hoard();
            case "outlasted" -> {
                Thread main = Thread.currentThread();
                new Thread(() -> outlast(main)).start();
                findCustomer(null);
            }
            case "handler-exits" -> {
                Thread.setDefaultUncaughtExceptionHandler((thread, exception) -> System.exit(70));
                inThread(Doomed::loadOrder);
            }
            case "worker-dies" -> inThread(Doomed::loadOrder);
            case "exit" -> {
                stumble();
                inThread(Doomed::loadOrder);
                System.exit(1);
            }
            default -> throw new IllegalArgumentException(arguments[0]);
        }
    }
}

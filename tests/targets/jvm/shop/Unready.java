package shop;

/** Dies before its main method. */
public final class Unready {
    private static final int PORT = readPort();

    static int readPort() {
        return Integer.parseInt("eighty");
    }

    public static void main(String[] arguments) {
        System.out.println(PORT);
    }
}

import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.nio.ByteBuffer;
import java.util.HashMap;
import java.util.Map;

/** The shop of docs/leaks.md in Java. */
public class Shop {
    static final Map<String, ByteBuffer> carts = new HashMap<>();

    static void openSession(String customer) {
        carts.put("cart:" + customer, ByteBuffer.allocateDirect(2000));
    }

    static void closeSession(String customer) {
        carts.remove(customer);
    }

    static int serve(String customer) {
        openSession(customer);
        closeSession(customer);
        return customer.length();
    }

    public static void main(String[] arguments) throws IOException {
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
        for (String customer; (customer = input.readLine()) != null;)
            System.out.println(serve(customer));
    }
}

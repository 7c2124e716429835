import static java.nio.charset.StandardCharsets.UTF_8;

import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import org.apache.curator.framework.CuratorFramework;
import org.apache.curator.framework.CuratorFrameworkFactory;
import org.apache.curator.framework.imps.DefaultACLProvider;
import org.apache.curator.framework.recipes.locks.InterProcessSemaphoreV2;
import org.apache.curator.framework.recipes.locks.Lease;
import org.apache.curator.framework.recipes.shared.SharedCount;
import org.apache.curator.retry.RetryForever;
import org.apache.zookeeper.ZooDefs;
import org.apache.zookeeper.data.ACL;

/** Takes a permit as docs/recipes.md shows, and holds it until a file appears. */
final class Holder {
    public static void main(String[] args) throws Exception {
        CuratorFramework client = CuratorFrameworkFactory.builder()
                .connectString(System.getenv("ZK_HOSTS"))
                .authorization("digest", System.getenv("ZK_AUTH").getBytes(UTF_8))
                .aclProvider(new DefaultACLProvider() {
                    @Override public List<ACL> getDefaultAcl() { return ZooDefs.Ids.CREATOR_ALL_ACL; }
                    @Override public List<ACL> getAclForPath(String path) { return getDefaultAcl(); }
                })
                .retryPolicy(new RetryForever(200))
                .build();
        client.start();

        String path = System.getenv("ZK_ROOT") + "/semaphores/database";
        SharedCount limit = new SharedCount(client, path + "/limit", 4);
        limit.start();
        Lease lease = new InterProcessSemaphoreV2(client, path, limit).acquire();
        System.out.println("holding 1 of " + limit.getCount());
        while (!Files.exists(Path.of(args[0]))) {
            Thread.sleep(100);
        }
        lease.close();
        client.close();
    }
}

import java.io.File;
import java.io.IOException;
import org.apache.zookeeper.server.ZKDatabase;
import org.apache.zookeeper.server.persistence.FileTxnSnapLog;

/** Sets the number of a node's next sequential child, in the files of a stopped server. */
final class SetSequence {
    private SetSequence() {}

    /** Takes the data directory, the number, and the paths. */
    public static void main(String[] args) throws IOException {
        File directory = new File(args[0]);
        FileTxnSnapLog files = new FileTxnSnapLog(directory, directory);
        ZKDatabase database = new ZKDatabase(files);
        database.loadDataBase();
        for (int i = 2; i < args.length; i++) {
            database.getNode(args[i]).stat.setCversion(Integer.parseInt(args[1]));
        }
        files.save(database.getDataTree(), database.getSessionWithTimeOuts(), true);
        files.close();
    }
}

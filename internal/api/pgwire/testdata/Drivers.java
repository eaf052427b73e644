import java.sql.*;

// Uses a server as pgJDBC does, and prints what it learns. Arguments: host, port, user, password, database.
public class Drivers {
    static void print(String title, ResultSet rows, String... columns) throws SQLException {
        System.out.println(title);
        while (rows.next()) {
            for (String column : columns) {
                System.out.print(rows.getString(column) + "|");
            }
            System.out.println();
        }
    }

    public static void main(String[] args) throws SQLException {
        String url = "jdbc:postgresql://" + args[0] + ":" + args[1] + "/" + args[4];
        try (Connection connection = DriverManager.getConnection(url, args[2], args[3])) {
            DatabaseMetaData about = connection.getMetaData();
            print("schemas", about.getSchemas(), "TABLE_SCHEM");
            print("catalogs", about.getCatalogs());
            print("tables", about.getTables(null, null, "%", new String[] {"TABLE", "VIEW"}), "TABLE_SCHEM", "TABLE_NAME", "TABLE_TYPE", "REMARKS");
            print("columns", about.getColumns(null, "public", "e", "%"),
                "COLUMN_NAME", "DATA_TYPE", "TYPE_NAME", "COLUMN_SIZE", "DECIMAL_DIGITS", "IS_NULLABLE", "ORDINAL_POSITION", "IS_AUTOINCREMENT");
            print("primary keys", about.getPrimaryKeys(null, "public", "e"), "COLUMN_NAME");
            print("imported keys", about.getImportedKeys(null, "public", "e"), "FKCOLUMN_NAME");
            print("exported keys", about.getExportedKeys(null, "public", "e"), "FKCOLUMN_NAME");
            print("indexes", about.getIndexInfo(null, "public", "e", false, true), "INDEX_NAME");
            print("row identifier", about.getBestRowIdentifier(null, "public", "e", 0, true), "COLUMN_NAME");
            print("functions", about.getFunctions(null, "public", "%"), "FUNCTION_NAME");
            print("procedures", about.getProcedures(null, "public", "%"), "PROCEDURE_NAME");
            print("domains", about.getUDTs(null, "public", "%", new int[] {Types.DISTINCT}), "TYPE_NAME");
            System.out.println(about.getTypeInfo().next() + " " + about.getTablePrivileges(null, "public", "e").next());
            System.out.println(about.getMaxColumnNameLength() + " " + about.getMaxColumnsInIndex() + " " + about.getDefaultTransactionIsolation());
            System.out.println(about.getSQLKeywords().contains("ilike") + " " + connection.getSchema() + " " + connection.isValid(5));

            connection.setAutoCommit(false);
            PreparedStatement query = connection.prepareStatement("SELECT route, n, ARRAY[n] AS list FROM e WHERE route = ANY(?) AND n = ANY(?) ORDER BY n");
            query.setFetchSize(1);
            for (String type : new String[] {"text", "varchar"}) {
                query.setArray(1, connection.createArrayOf(type, new String[] {"a", "b"}));
                query.setArray(2, connection.createArrayOf("int4", new Integer[] {1, 2, 3}));
                Savepoint before = connection.setSavepoint();
                ResultSet rows = query.executeQuery();
                print(rows.getMetaData().getColumnTypeName(3), rows, "route", "n", "list");
                connection.rollback(before);
            }
        }
    }
}

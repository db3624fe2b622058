<?xml version="1.0" encoding="UTF-8"?>
<!-- Names the jars that the benchmark fetches. The harness runs javac itself. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>spate.bench</groupId>
  <artifactId>jet</artifactId>
  <version>1</version>
  <dependencies>
    <dependency>
      <groupId>com.hazelcast</groupId>
      <artifactId>hazelcast</artifactId>
      <version>5.5.0</version>
    </dependency>
  </dependencies>
</project>
